// The names of categories, which each domain has for itself.
#pragma once

#include "runtime/labels.hpp"

namespace hpcprof::nvtx {

// Domains of one name are one, which keeps its categories until all who created it have destroyed it.
Label* create_domain(Text name);
void destroy_domain(Label* domain);

void name_category(Label* domain, uint32_t number, Text name);

// Null if it has none.
Label* category_name(Label* domain, uint32_t number);

}  // namespace hpcprof::nvtx
