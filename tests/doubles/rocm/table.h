// What the stand-in runtime registers. The stand-in SDK puts its tracing into it, as the real one does.
#pragma once

#include <stdint.h>

typedef struct {
  // A call of any traced kind. `words` are its arguments, as they lie in the payload.
  void (*enter)(int kind, const char* operation, const uint64_t* words, int count);
  void (*leave)(uint64_t result);
  void (*load_kernel)(uint64_t id, const char* symbol);
  void (*allocate)(int operation, uint64_t agent, uint64_t address, uint64_t bytes);
  // These two enqueue work, which is numbered from 0.
  void (*dispatch)(uint64_t kernel, uint64_t agent, uint64_t queue, const uint64_t* grid_then_block);
  void (*copy)(uint64_t source_agent, uint64_t destination_agent, uint64_t bytes);
  void (*complete)(uint64_t work, uint64_t start, uint64_t end);
  void (*drop)(uint64_t count);
  void (*flush)(void);
  // The next record goes to the half of the buffer that was flushed last, as one does that races with a flush.
  void (*straggle)(void);
  uint64_t (*correlation_ids)(void);  // how many the SDK keeps: one for each traced call
} Table;
