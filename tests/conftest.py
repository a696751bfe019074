import os

# Launchers stay on loopback and shared memory, and may run as root on few cores.
os.environ.update(
    HPCPROF_CLOCK_INTERFACE="lo",
    HYDRA_IFACE="lo",
    UCX_TLS="self,sm,tcp",
    UCX_NET_DEVICES="lo",
    FI_TCP_IFACE="lo",
    FI_SOCKETS_IFACE="lo",
    OMPI_ALLOW_RUN_AS_ROOT="1",
    OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
    OMPI_MCA_rmaps_base_oversubscribe="1",
    OMPI_MCA_mpi_yield_when_idle="1",
    OMPI_MCA_oob_tcp_if_include="lo",
    OMPI_MCA_btl_tcp_if_include="lo",
    OMPI_MCA_pml="ob1",
)
