// A view of one loaded executable or library. Valid while it stays loaded.
#pragma once

#include <link.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace hpcprof {

class ElfObject {
 public:
  explicit ElfObject(const dl_phdr_info& info)
      : base_(info.dlpi_addr), segments_(info.dlpi_phdr), segments_end_(info.dlpi_phdr + info.dlpi_phnum) {
    for (auto* segment = segments_; segment != segments_end_; ++segment) {
      if (segment->p_type != PT_LOAD) continue;
      low_ = std::min<uintptr_t>(low_, base_ + segment->p_vaddr);
      high_ = std::max<uintptr_t>(high_, base_ + segment->p_vaddr + segment->p_memsz);
    }
  }

  uintptr_t low() const { return low_; }
  uintptr_t high() const { return high_; }
  bool contains(const void* address) const { return reinterpret_cast<uintptr_t>(address) - low_ < high_ - low_; }

  std::string_view build_id() const {
    for (auto* segment = segments_; segment != segments_end_; ++segment) {
      if (segment->p_type != PT_NOTE) continue;
      const uintptr_t mask = segment->p_align == 8 ? 7 : 3;
      const uintptr_t end = base_ + segment->p_vaddr + segment->p_memsz;
      for (uintptr_t at = base_ + segment->p_vaddr; at + sizeof(Elf64_Nhdr) <= end;) {
        const auto* note = reinterpret_cast<const Elf64_Nhdr*>(at);
        const uintptr_t content = (at + sizeof *note + note->n_namesz + mask) & ~mask;
        if (content + note->n_descsz > end) break;
        if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 && std::memcmp(note + 1, "GNU", 4) == 0) {
          return {reinterpret_cast<const char*>(content), note->n_descsz};
        }
        at = (content + note->n_descsz + mask) & ~mask;
      }
    }
    return {};
  }

  // Calls `visit(name, slot)` for each writable place where the loader puts the address of another object's symbol.
  template <class Visit>
  void for_each_import(Visit visit) const {
    for_each_binding([&](const char* name, void** slot, bool own) {
      if (!own) visit(name, slot);
    });
  }

  // The same with `visit(name, slot, own)`, and also for what this object defines but reaches through the loader.
  template <class Visit>
  void for_each_binding(Visit visit) const {
    const auto* symbols = table<Elf64_Sym>(DT_SYMTAB);
    const auto* names = table<char>(DT_STRTAB);
    if (!symbols || !names) return;
    const auto scan = [&](const Elf64_Rela* relocations, size_t first, size_t bytes) {
      for (size_t index = first; relocations && index < bytes / sizeof *relocations; ++index) {
        const Elf64_Rela& relocation = relocations[index];
        if (!holds_address(ELF64_R_TYPE(relocation.r_info)) || relocation.r_addend != 0) continue;
        const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
        const uintptr_t slot = base_ + relocation.r_offset;
        const bool own = symbol.st_shndx != SHN_UNDEF;
        if (own && ELF64_R_TYPE(relocation.r_info) == kDataAddress) continue;  // vtables have very many
        if (slot % sizeof(void*) == 0 && in_writable_segment(slot)) {
          visit(names + symbol.st_name, reinterpret_cast<void**>(slot), own);
        }
      }
    };
    scan(table<Elf64_Rela>(DT_JMPREL), 0, entry(DT_PLTRELSZ));
    scan(table<Elf64_Rela>(DT_RELA), entry(DT_RELACOUNT), entry(DT_RELASZ));  // those counted name no symbol
  }

  // Whether the loader made the page of `slot` read-only after filling it. It protects whole pages only.
  bool is_protected(const void* slot, uintptr_t page_size) const {
    const Elf64_Phdr* relro = find(PT_GNU_RELRO);
    if (!relro) return false;
    const uintptr_t at = reinterpret_cast<uintptr_t>(slot), start = base_ + relro->p_vaddr;
    return at >= (start & ~(page_size - 1)) && at < ((start + relro->p_memsz) & ~(page_size - 1));
  }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kDataAddress = R_X86_64_64;
#else
  static constexpr uint64_t kDataAddress = R_AARCH64_ABS64;
#endif

  static bool holds_address(uint64_t type) {
#if defined(__x86_64__)
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == kDataAddress;
#else
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == kDataAddress;
#endif
  }

  const Elf64_Phdr* find(uint32_t type) const {
    const auto* found = std::find_if(segments_, segments_end_, [&](auto& segment) { return segment.p_type == type; });
    return found == segments_end_ ? nullptr : found;
  }

  bool in_writable_segment(uintptr_t address) const {
    return std::any_of(segments_, segments_end_, [&](auto& segment) {
      return segment.p_type == PT_LOAD && (segment.p_flags & PF_W) &&
             address - base_ - segment.p_vaddr < segment.p_memsz;
    });
  }

  uintptr_t entry(int64_t tag) const {
    const Elf64_Phdr* dynamic = find(PT_DYNAMIC);
    if (!dynamic) return 0;
    for (auto* item = reinterpret_cast<const Elf64_Dyn*>(base_ + dynamic->p_vaddr); item->d_tag != DT_NULL; ++item) {
      if (item->d_tag == tag) return item->d_un.d_val;
    }
    return 0;
  }

  // glibc turns these entries into addresses, except where the dynamic section is read-only, as in the vDSO.
  template <class T>
  const T* table(int64_t tag) const {
    const uintptr_t value = entry(tag);
    if (!value) return nullptr;
    return reinterpret_cast<const T*>(contains(reinterpret_cast<void*>(value)) ? value : base_ + value);
  }

  uintptr_t base_;
  const Elf64_Phdr* segments_;
  const Elf64_Phdr* segments_end_;
  uintptr_t low_ = UINTPTR_MAX;
  uintptr_t high_ = 0;
};

}  // namespace hpcprof
