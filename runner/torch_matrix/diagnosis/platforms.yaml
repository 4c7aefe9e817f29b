# Advice that depends on the platform, by cause. It replaces the general remedy, and follows that of
# a particular message. A report gets the first of these platforms whose `sign` it shows.
# causes.yaml describes `if` and `unless`.

matrix:  # a cell of a run
  shm_too_small:
    - {if: large_shm, unless: matrix=host_shm, say: "Raise `shm_size` in the matrix file, or use fewer workers."}
    - if: matrix=own_shm
      unless: large_shm
      say: 'Set `shm_size: 8g` in the matrix file, which is Docker''s --shm-size, or set num_workers=0.'
    - if: matrix=host_shm
      say: This backend has no /dev/shm of its own. Free or enlarge it on the host, or set num_workers=0.
  no_gpu_access: >-
    See whether the program sets CUDA_VISIBLE_DEVICES itself. If not, `matrix doctor` checks that
    cells can reach the GPU.
mac:
  sign: '\b(?:macbook|imac|mac ?os|os ?x|darwin|(?:my|a|on|m\d) mac|apple (?:silicon|m\d))\b'
  cpu_only_build: &mac >-
    There is no CUDA build for a Mac. Use the device "mps" (Apple silicon, torch 1.12 or later) or
    "cpu" wherever the program says .cuda() or "cuda", and as map_location in torch.load.
  no_gpu_access: *mac
  driver_too_old: *mac
amd:
  sign: '\+rocm|\bhip (?:error|out of)|\bhip gpus|\bgfx\d{3}|\bradeon (?:rx|pro)|\brx ?\d{4}|\b[5-9]\d\d0 ?xtx?\b|\bzluda\b'
  arch_unsupported: >-
    Compare the GPU's gfx name in rocminfo with torch.cuda.get_arch_list(). Install a ROCm build
    that lists it, or borrow a neighbour's code: HSA_OVERRIDE_GFX_VERSION=10.3.0 for gfx103x, and
    11.0.0 for gfx110x and gfx115x. Hide an integrated GPU with HIP_VISIBLE_DEVICES. Which ROCm
    build supports which GPU is not in the catalogue.
  cpu_only_build: &rocm >-
    An AMD GPU needs a ROCm build of torch, from PyTorch's rocm index or from AMD. Which one
    supports this GPU and system is not in the catalogue.
  driver_too_old: *rocm
  no_gpu_access:
    - An AMD GPU needs a ROCm build of torch (torch.version.hip is set), and rocminfo must list it.
    - {unless: wsl, say: "Join the groups render and video, which may open /dev/kfd."}
    - {if: container, say: A container needs --device /dev/kfd --device /dev/dri.}
    - {if: wsl, say: "In WSL2, replace torch/lib/libhsa-runtime64.so with the one in /opt/rocm/lib."}
  library_mismatch: Take other ROCm folders off LD_LIBRARY_PATH, so that torch loads its own.
  package_mismatch: Compiled packages on the default index are for CUDA; take their ROCm builds.
jetson:
  sign: '\bjet(?:son|pack)\b|-tegra\b'
  cpu_only_build: &jetson >-
    A Jetson needs NVIDIA's torch for its JetPack release, and packages compiled against that.
    Those builds are not in the catalogue. A Thor runs PyTorch's own builds for CUDA 13.
  arch_unsupported: *jetson
  driver_too_old: *jetson
  package_mismatch: *jetson
  library_mismatch: *jetson
  no_gpu_access:
    - Use NVIDIA's torch for this JetPack release.
    - {if: container, say: A container needs --runtime nvidia.}
kaggle:
  sign: '/kaggle/|\b(?:on|in) (?:an? )?kaggle|kaggle (?:notebook|kernel|session)'
  arch_unsupported: >-
    On Kaggle, choose the T4 accelerator, or install a build that has code for this GPU and restart
    the session.
  no_gpu_access: &kaggle On Kaggle, choose a GPU accelerator in the session's settings.
  cpu_only_build: *kaggle
  driver_too_old: &hosted >-
    The driver of a hosted notebook cannot be changed. Install a build for an older CUDA, and
    restart the session.
  shm_too_small: &workers A hosted notebook's /dev/shm is fixed. Set num_workers=0, or use fewer.
  package_mismatch: &restart Restart the session after installing, since it keeps what it imported.
colab:
  sign: '\bcolab\b|file "/content/'
  no_gpu_access: &colab On Colab, choose a GPU under Runtime, Change runtime type.
  cpu_only_build: *colab
  driver_too_old: *hosted
  shm_too_small: *workers
  package_mismatch: *restart
wsl:
  sign: '\bwsl ?2?\b|microsoft-standard|docker desktop'
  no_gpu_access:
    - >-
      WSL2 uses the driver of Windows. Update that, remove any NVIDIA driver that was installed
      inside Linux, keep /usr/lib/wsl/lib on the library path, and run `wsl --update` and
      `wsl --shutdown`.
    - {if: container, unless: container_gpus=yes, say: A container needs --gpus all.}
    - {if: container, say: Update Docker Desktop too.}
  driver_too_old: >-
    Update the driver on Windows, and install none inside WSL2. Or install a build for an older CUDA.
ray:
  sign: '\bray(?:::|\.(?:remote|init|exceptions|tune)|taskerror| tune| worker)|-packages/ray/'
  no_gpu_access: >-
    Ray hides the GPUs from a task that asks for none. Give it num_gpus=1, or in Tune a GPU among
    the trial's resources.
slurm:
  sign: '\b(?:slurm|sbatch|srun|salloc)'
  no_gpu_access:
    - unless: job_gpus
      say: >-
        Ask Slurm for a GPU, with --gres=gpu:1 or --gpus=1: a partition of GPU nodes alone gives the
        job none, and a login node usually has none.
    - if: job_gpus
      say: >-
        The job asks for a GPU. Leave CUDA_VISIBLE_DEVICES as Slurm sets it, and run nvidia-smi in
        the job. If that fails, tell the administrators which node it was.
    - {if: apptainer, say: Apptainer and Singularity also need --nv.}
  driver_too_old: A cluster's driver is not yours to change. Install a build for an older CUDA.
  shm_too_small: /dev/shm counts toward the job's memory. Raise --mem, or set num_workers=0.
kubernetes:
  sign: '\b(?:kubernetes|k8s|kubectl|kubeflow|openshift|helm chart)\b'
  no_gpu_access: >-
    Give the pod the resource limit nvidia.com/gpu, and check that NVIDIA's device plugin runs on
    its node.
  shm_too_small: >-
    Mount an emptyDir volume with `medium: Memory` at /dev/shm in the pod, or set num_workers=0.
apptainer:
  sign: '\b(?:apptainer|singularity)\b'
  no_gpu_access: Start Apptainer or Singularity with --nv, on a machine where nvidia-smi works.
  shm_too_small: The container shares the host's /dev/shm. Free it, or set num_workers=0.
arm:
  sign: 'aarch64|\bdgx spark|\bg[bh][23]00\b|\bgb10\b'
  cpu_only_build: >-
    On Arm, the default index's torch has no CUDA before 2.11. Take it from one of PyTorch's CUDA
    indexes, and name that index in a project's lock or uv sources too.
  package_mismatch: Whether that release has a wheel for Arm is not known; it may need compiling.
