// The probe's thread. It takes CUPTI's buffers on a timer, since CUPTI by itself returns only full ones, and does
// whatever else could block in the driver, so that the application waits for that only so long.
#pragma once

namespace hpcprof::cuda {

// The thread inherits the caller's signal mask.
void start_flusher();

// At exit the driver may no longer answer, and a short program gets there before the timer does.
void describe_devices_soon();

// Takes the buffers whose records are all complete.
void flush_now();

// Takes all the buffers, and ends the thread. False if CUPTI did not answer in time.
bool finish_flusher();

// Ends the thread without another call to CUPTI.
void abandon_flusher();

}  // namespace hpcprof::cuda
