# For each cause: its remedy where nothing more particular is known, and the question that tests it.
# A step with `if` is said where one of those facts or platforms is stated; with `unless`, none.

arch_unsupported:
  remedy: Install a build that has code for this GPU, and rebuild any extensions.
driver_too_old:
  remedy:
    - Update the NVIDIA driver, or install a build for an older CUDA.
    - {if: container, say: "The driver is the host's, and no image can change it."}
cpu_only_build:
  remedy:
    - Uninstall torch and install a CUDA build.
    - {unless: gpu_arch driver driver_cuda, say: That needs an NVIDIA GPU.}
library_mismatch:
  remedy:
    - Let torch load its own libraries, and take other CUDA and cuDNN folders off
    - {if: linux, say: LD_LIBRARY_PATH.}
    - {if: windows, say: PATH.}
    - {unless: linux windows, say: LD_LIBRARY_PATH (PATH on Windows).}
    - If that fails, reinstall torch in a new environment.
  question:
    - {unless: windows, say: "What is in LD_LIBRARY_PATH, and does the error go away when it is unset?"}
    - {if: windows, say: "Which CUDA and cuDNN folders are on PATH?"}
out_of_memory:
  remedy:
    - {unless: batch_of_one, say: "Use a smaller batch or input, and look for other processes on the GPU."}
    - if: batch_of_one
      say: >-
        The batch cannot shrink. Use a smaller input or model, half precision or gradient
        checkpointing, and look for other processes on the GPU.
  question: Does a much smaller batch pass, and what does nvidia-smi show just before?
shm_too_small:
  remedy:
    - {if: ipc, say: "The container shares the host's /dev/shm. Free or enlarge that on the host."}
    - {if: large_shm, unless: ipc, say: "/dev/shm has 8 GiB or more. Enlarge it further, or see what fills it."}
    - {if: container, unless: ipc large_shm, say: Start the container with --shm-size=8g or --ipc=host.}
    - {unless: container ipc large_shm, say: "Free or enlarge /dev/shm (in Docker, --shm-size=8g)."}
    - {unless: no_workers, say: Or set num_workers=0.}
  question: What does `df -h /dev/shm` show, and does num_workers=0 pass?
no_gpu_access:
  remedy:
    - {if: container_gpus=no, say: Start the container with --gpus all.}
    - {if: hidden_gpus, say: "Unset CUDA_VISIBLE_DEVICES, or set it to 0."}
    - if: container
      unless: container_gpus hidden_gpus
      say: A container needs --gpus all.
    - if: container_gpus=yes
      say: The container asks for GPUs, so check the NVIDIA Container Toolkit on the host.
    - unless: container_gpus=no hidden_gpus driver_cuda
      say: Get nvidia-smi working where the program runs, and check CUDA_VISIBLE_DEVICES.
    - if: driver_cuda
      unless: container_gpus=no hidden_gpus
      say: Check CUDA_VISIBLE_DEVICES, and that nvidia-smi also works from the program's own process.
  question:
    - Does nvidia-smi work in the same shell?
    - {if: container, unless: container_gpus, say: "How was the container started?"}
package_mismatch:
  remedy: Install torch and the packages built on it together, from one index.
  question: What does `pip list` show for torch and the packages built on it?
missing_tool:
  remedy: Install the missing program where the code runs.
known_bug:
  remedy: Use a release without this bug.
not_environment:
  remedy: Look at the code and the data at the failing line.
unknown:
  remedy: 'Run the failing code across neighbouring builds: matrix diagnose FILE --init DIR.'
