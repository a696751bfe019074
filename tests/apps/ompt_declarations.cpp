// Compiles only if the probe's declarations agree with the runtime's own header.
#include <omp-tools.h>

#include "probes/openmp/api.hpp"

using namespace hpcprof::openmp;

#define SAME(ours, theirs) static_assert(static_cast<long>(ours) == static_cast<long>(theirs))

SAME(sizeof(Data), sizeof(ompt_data_t));
SAME(sizeof(Tool), sizeof(ompt_start_tool_result_t));
SAME(offsetof(Tool, finalize), offsetof(ompt_start_tool_result_t, finalize));
SAME(offsetof(Tool, data), offsetof(ompt_start_tool_result_t, tool_data));
SAME(kParallelBegin, ompt_callback_parallel_begin);
SAME(kParallelEnd, ompt_callback_parallel_end);
SAME(kTaskSchedule, ompt_callback_task_schedule);
SAME(kImplicitTask, ompt_callback_implicit_task);
SAME(kTarget, ompt_callback_target);
SAME(kTargetDataOp, ompt_callback_target_data_op);
SAME(kTargetSubmit, ompt_callback_target_submit);
SAME(kSyncRegionWait, ompt_callback_sync_region_wait);
SAME(kWork, ompt_callback_work);
SAME(kTargetEmi, ompt_callback_target_emi);
SAME(kTargetDataOpEmi, ompt_callback_target_data_op_emi);
SAME(kTargetSubmitEmi, ompt_callback_target_submit_emi);
SAME(kLastCallback, ompt_callback_error);
SAME(kSometimes, ompt_set_sometimes);
SAME(kAlways, ompt_set_always);
SAME(kBegin, ompt_scope_begin);
SAME(kEnd, ompt_scope_end);
SAME(kBeginAndEnd, ompt_scope_beginend);
SAME(kExplicitBarrier, ompt_sync_region_barrier_explicit);
SAME(kTaskwait, ompt_sync_region_taskwait);
SAME(kTaskgroup, ompt_sync_region_taskgroup);
SAME(kReduction, ompt_sync_region_reduction);
SAME(kSections, ompt_work_sections);
SAME(kSingleExecutor, ompt_work_single_executor);
SAME(kSingleOther, ompt_work_single_other);
SAME(kWorkshare, ompt_work_workshare);
SAME(kDistribute, ompt_work_distribute);
SAME(kTaskloop, ompt_work_taskloop);
SAME(kScope, ompt_work_scope);
SAME(kTargetRegion, ompt_target);
SAME(kEnterData, ompt_target_enter_data);
SAME(kExitData, ompt_target_exit_data);
SAME(kUpdate, ompt_target_update);
SAME(kUpdate + kNowait, ompt_target_update_nowait);
SAME(kAllocate, ompt_target_data_alloc);
SAME(kToDevice, ompt_target_data_transfer_to_device);
SAME(kFromDevice, ompt_target_data_transfer_from_device);
SAME(kDelete, ompt_target_data_delete);
SAME(kAssociate, ompt_target_data_associate);
SAME(kDisassociate, ompt_target_data_disassociate);
SAME(kDelete + kAsync, ompt_target_data_delete_async);
SAME(kInitialTask, ompt_task_initial);
SAME(kLeague, ompt_parallel_league);
