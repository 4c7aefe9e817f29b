# For each cause: its remedy where nothing more particular is known, and the question that tests it.

arch_unsupported:
  remedy: Install a build that has code for this GPU, and rebuild any extensions.
driver_too_old:
  remedy: Update the NVIDIA driver, or install a build for an older CUDA.
cpu_only_build:
  remedy: Uninstall torch and install a CUDA build. That needs an NVIDIA GPU.
library_mismatch:
  remedy: Take other CUDA and cuDNN folders off LD_LIBRARY_PATH (PATH on Windows), so that
    torch loads its own. If that fails, reinstall torch in a new environment.
  question: What is in LD_LIBRARY_PATH, and does the error go away when it is unset?
out_of_memory:
  remedy: Use a smaller batch or input, and look for other processes on the GPU.
  question: Does a much smaller batch pass, and what does nvidia-smi show just before?
shm_too_small:
  remedy: Start the container with --shm-size=8g or --ipc=host, or set num_workers=0.
  question: What does `df -h /dev/shm` show, and does num_workers=0 pass?
no_gpu_access:
  remedy: Get nvidia-smi working where the program runs, and check CUDA_VISIBLE_DEVICES. A
    container needs --gpus all.
  question: Does nvidia-smi work in the same shell, and how was a container started?
package_mismatch:
  remedy: Install torch and the packages built on it together, from one index.
  question: What does `pip list` show for torch and the packages built on it?
missing_tool:
  remedy: Install the missing program where the code runs.
known_bug:
  remedy: Use a release that has the fix.
not_environment:
  remedy: Look at the code and the data at the failing line.
unknown:
  remedy: 'Run the failing code across neighbouring builds: matrix diagnose FILE --init DIR.'
