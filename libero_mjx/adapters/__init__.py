"""Other ecosystems' interfaces to the simulator. Each module imports what it needs itself."""

from libero_mjx._util.gpu_memory import leave_gpu_memory_free

leave_gpu_memory_free()
