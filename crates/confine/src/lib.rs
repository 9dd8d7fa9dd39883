//! Internal to sandcell: confinement of a process by the Linux kernel.
