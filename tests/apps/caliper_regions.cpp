// Caliper's C++ macros and classes.
#include <caliper/cali.h>

static void fail() {
  CALI_CXX_MARK_FUNCTION;
  throw 1;
}

int main() {
  CALI_CXX_MARK_FUNCTION;
  CALI_CXX_MARK_LOOP_BEGIN(steps, "steps");
  for (int step = 0; step < 2; ++step) {
    CALI_CXX_MARK_LOOP_ITERATION(steps, step);
    CALI_CXX_MARK_SCOPE("scope");
  }
  CALI_CXX_MARK_LOOP_END(steps);
  try {
    fail();
  } catch (int) {
  }
  cali::Annotation flag("setup"), level("level"), stage("stage");
  flag.begin();
  level.begin(-3).end();
  flag.end();
  stage.begin("read").set("compute").set("write").end();
}
