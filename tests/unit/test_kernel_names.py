import pytest

from hpcprof.record.kernel_names import readable

LONG = "_ZN6Kokkos4Impl6launchI" + "N3abc3defE" * 200 + "EEvT_"


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("saxpy", "saxpy"),
        ("f", "f"),
        ("_Z5saxpyifPfS_", "saxpy(int, float, float*, float*)"),
        ("_Z5saxpyifPfS_.kd", "saxpy(int, float, float*, float*)"),
        ("_ZN2ns4stepIdEEvPT_", "void ns::step<double>(double*)"),
        ("_Z1f8a_12_gpu", "f(a_12_gpu)"),
        ("__omp_offloading_fd00_2c4a1b_main_l42", "main, line 42"),
        ("__omp_offloading_32_8f1__Z5solvePd_l7_1.kd", "solve(double*), line 7"),
        ("__omp_offloading_32_8f1__QMheatPrelax_l19", "heat::relax, line 19"),
        ("nvkernel_jacobi__F1L88_2_", "jacobi_, line 88"),
        ("relax$heat_$ck_L31_1_cce$noloop$form", "relax$heat, line 31"),
        ("laplace_61_gpu", "laplace, line 61"),
        ("laplace_61_gpu__red", "laplace, line 61 (reduction)"),
        (LONG, f"Kokkos::Impl::launch [{LONG}]"),
    ],
    ids=lambda text: text[:40],
)
def test_readable(symbol, name):
    assert readable(symbol) == name
