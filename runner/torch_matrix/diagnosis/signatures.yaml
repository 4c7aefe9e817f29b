# What error messages mean. docs/development.md describes the keys.
# Patterns are regular expressions over lower-case text in which white space is one blank and
# backticks and asterisks are gone. Start each with plain words: that keeps the search quick.

# ---- The build has no code for the GPU
- id: no-kernel-image
  match: ['no (?:matching )?kernel image', 'cudaerrornokernelimage', 'cuda_error_no_binary_for_gpu', 'named symbol not found at line']
  cause: arch_unsupported
  level: strong
  symptom: kernel
  summary: torch, or an extension compiled for it, has no machine code for this GPU.
  case: b-first-kernel
- id: capability-warning
  match:
    - 'with cuda capability sm_\d+ is not compatible'
    - 'is not compatible with the current pytorch install'
    - 'pytorch no longer supports this gpu'
    - 'minimum and maximum cuda capability supported by this version'
    - 'cuda capability supported by this library is'
    - 'requires cuda_version >= \d+ (?:for|to)'
    - 'which is of compute capability \(cc\)'
  cause: arch_unsupported
  level: certain
  symptom: warned
  warning: true
  summary: torch itself warns that it was not built for this GPU.
  case: b-first-kernel
- id: attention-kernel-lacks-arch
  match:
    - 'your gpu has capability \(\d+, \d\) \(too (?:new|old)\)'
    - 'hopper.flash_fwd_launch_template\.h:\d+\): invalid argument'
    - 'only supports ampere gpus or newer'
    - 'error: unsupported fa version'
    - 'flashinfer requires (?:gpus with )?sm ?\d+'
  unless: ['build with cuda support', 'xformers can.t load']
  cause: arch_unsupported
  level: strong
  summary: The attention kernels of xformers or flash-attn do not support this GPU.
  remedy: >-
    Use torch's own attention: uninstall the package, or pass attn_implementation="sdpa"; in vLLM,
    choose another attention backend. For a new GPU, a later release of the package may have the kernels.
- id: vllm-skips-flash-attn
  match: ['cannot use fa version \d is not supported']
  cause: arch_unsupported
  level: possible
  warning: true
  summary: vLLM logs that its FlashAttention does not support this GPU, and goes on without it.
  remedy: If attention fails later, choose another attention backend.
- id: bitsandbytes-lacks-arch
  match: ['(?:on the device|symbol not found) at line \d+ in file [^ ]*csrc.ops\.cu']
  cause: arch_unsupported
  level: certain
  summary: This bitsandbytes has no code for the GPU.
  remedy: >-
    Run `pip install -U bitsandbytes`. For a GPU that it has dropped, use an older release or
    compile it.
- id: type-needs-newer-gpu
  match:
    - 'bfloat16 is only supported on gpus with'
    - '\.bf16.? requires \.target sm_'
    - 'fp8e4nv (?:data type is )?not supported'
    - 'only supported on cuda devices with compute capability'
    - 'is not supported for the current gpu\. minimum capability'
    - 'current cuda device does not support bfloat16'
  cause: arch_unsupported
  level: strong
  summary: The code uses a number format, such as bf16 or fp8, that this GPU is too old for.
  remedy: Use float16 or float32 (in vLLM, --dtype half), weights in another format, or a newer GPU.
- id: triton-lacks-arch
  match:
    - 'ptxas[^.]{0,40}sm_\d+a?.? is not defined for option'
    - 'sm_\d+a?.? is not a recognized processor'
    - 'ptx \.version \d\.\d does not support \.target sm_'
    - 'computecapability not supported'
  cause: arch_unsupported
  level: strong
  summary: The compiler that triton brings is older than this GPU.
  remedy: >-
    Use a later torch with its own triton (Blackwell needs triton 3.3), or set TRITON_PTXAS_PATH to
    the ptxas of a CUDA toolkit that knows the GPU.
- id: nvcc-lacks-arch
  match: ['unsupported gpu architecture .?(?:compute|sm)_']
  cause: arch_unsupported
  level: strong
  compiles: true
  in_a_build: &arch This CUDA cannot compile for this GPU. Set TORCH_CUDA_ARCH_LIST under `env`.
  summary: This nvcc does not know an architecture that it is asked to compile for.
  remedy: >-
    Point CUDA_HOME at a toolkit that supports the GPU, and set TORCH_CUDA_ARCH_LIST to its compute
    capability alone.
- id: torch-cannot-compile-for-arch
  match: ['unknown cuda arch \(']
  cause: arch_unsupported
  level: strong
  compiles: true
  blames: [torch, cuda]
  in_a_build: *arch
  summary: torch is asked to compile an extension for an architecture that it does not know.
  remedy: >-
    If that is not this GPU's, set TORCH_CUDA_ARCH_LIST to the GPU's compute capability alone. If it
    is, use a later torch.
  case: b-first-kernel
- id: rocm-lacks-arch
  match:
    - 'hip error: (?:invalid device function|no kernel image|device kernel image is invalid)'
    - 'hiperror(?:nobinaryforgpu|invaliddevicefunction)'
    - 'tensilelibrary[\w.]*: [^:]{0,40} for gpu arch'
  cause: arch_unsupported
  level: certain
  summary: This ROCm build of torch, or one of its libraries, has no code for the GPU.
- id: compiler-lacks-arch
  match:
    - 'invalid value for --gpu-architecture'
    - 'sm_\d+a?.? is not defined for option'
    - 'cudnn_status_(?:not_supported_)?arch_mismatch'
    - 'cublas_status_arch_mismatch'
    - 'is not compatible with devices with sm <'
    - 'is not yet supported in this version of the container'
    - 'gpu, which is not supported by this container'
    - 'only supported on gpus with compute capability'
    - 'requires \.target sm_\d+ or higher'
  cause: arch_unsupported
  level: strong
  compiles: true
  summary: A compiler or library in use does not support this GPU's architecture.
  case: b-first-kernel
- id: gpu-older-than-triton
  match: ['which is too old to be supported by the triton']
  cause: arch_unsupported
  level: strong
  summary: torch.compile needs triton, and that needs a GPU of compute capability 7.0 or later.
  remedy: Do without torch.compile, or set TORCHDYNAMO_DISABLE=1. No other build of torch helps.
- id: cuda-9-on-turing
  match: ['cudnn_status_(?:execution_failed|success|mapping_error)', 'cublas runtime error', 'error=11 ?: invalid argument']
  cuda: [~, '9.2']
  arch: sm_75
  cause: arch_unsupported
  level: likely
  summary: The cuDNN and cuBLAS of CUDA 9.0 and 9.1 predate Turing GPUs and fail on them.
  blames: [cuda]
  remedy: Install a build for CUDA 10 or later.
  source: https://github.com/facebookresearch/maskrcnn-benchmark/issues/688
  case: conv
- id: invalid-device-function
  match: ['invalid device function']
  unless: ['hip error']
  cause: arch_unsupported
  level: plausible
  symptom: kernel
  summary: A kernel was compiled for another GPU, or with another CUDA than torch's.
  case: b-first-kernel

# ---- Driver
- id: driver-too-old
  match:
    - 'driver on your system is too old'
    - 'driver version is insufficient'
    - 'cudaerrorinsufficientdriver'
    - 'unsatisfied condition: cuda ?>='
    - 'container was built for nvidia driver release .{0,200}?compatibility mode is unavailable'
    - 'requires a newer (?:cuda )?driver'
  cause: driver_too_old
  level: certain
  warning: true
  symptom: no_gpu
  summary: The NVIDIA driver is older than this build's CUDA needs.
  case: health
- id: ptx-too-new
  match: ['ptx was compiled with an unsupported toolchain', 'cudaerrorunsupportedptxversion']
  cause: driver_too_old
  level: certain
  summary: A kernel comes as PTX from a later CUDA than the driver can compile.
  remedy: Update the driver, or install a build of that package for the CUDA that nvidia-smi shows.
- id: triton-kernel-too-new
  match: ['triton error \[cuda\]: device kernel image is invalid']
  cause: driver_too_old
  level: plausible
  summary: >-
    triton compiles with a CUDA of its own, whatever torch's is, and the driver refuses the result.
  remedy: >-
    Update the driver, or set TRITON_PTXAS_PATH to the ptxas of the CUDA that nvidia-smi shows.
- id: driver-too-old-in-words
  match: ['(?:says?|said|complains?|tells me|message is|msg is)[^.?]{0,30}(?:driver|nvidia)[^.?]{0,20} (?:is|was) (?:too old|outdated)', '提示.{0,12}驱动.{0,6}(?:太|过)(?:旧|低|老)']
  cause: driver_too_old
  level: likely
  warning: true
  symptom: no_gpu
  summary: The reporter was told that the NVIDIA driver is too old.
  case: health
- id: forward-compatibility
  match: ['forward compatibility was attempted on non.supported hw']
  unless: ['driver/library version mismatch']
  cause: driver_too_old
  level: likely
  symptom: no_gpu
  summary: A libcuda newer than the kernel's driver was loaded, and this GPU does not allow that.
  remedy: >-
    Update the host's driver, or use an image with an older CUDA. Reboot if the driver was just
    updated.
  case: health
- id: driver-parts-differ
  match:
    - 'driver/library version mismatch'
    - 'unsupported display driver / cuda driver combination'
  cause: library_mismatch
  level: likely
  symptom: no_gpu
  summary: The libcuda that was loaded does not belong to the kernel's NVIDIA module.
  remedy: >-
    Reboot if the driver was just updated. In a container, take the image's cuda/compat folder off
    the library path, or update the host's driver.
  case: health

# ---- A build without CUDA
- id: not-compiled-with-cuda
  match:
    - 'torch (?:is |was )?not compiled with cuda'
    - 'pytorch is not linked with support for cuda'
    - 'torch\._c.? has no attribute .?_cuda_(?:setdevice|getdevice|reset)'
    - 'could not run .aten::empty(?:\.memory_format|_strided). with arguments from the .cuda. backend'
    - 'cannot initialize cuda without aten_cuda'
    - 'torch\.cuda\.\w+tensor (?:is )?not (?:available|enabled)'
  cause: cpu_only_build
  level: certain
  symptom: no_gpu
  summary: The installed torch was built without CUDA.
  case: health

- id: extension-wants-cuda-torch
  match: ['lib(?:torch|c10)_cuda\.so: cannot open shared']
  unless: ['torch[^ ]{0,3}(?: version:)? ?[\d.]+\+cu', 'used to build pytorch: \d', 'rocm']
  cause: cpu_only_build
  level: plausible
  summary: A package that is built for CUDA finds no CUDA libraries in the installed torch.
  remedy: Install a CUDA build of torch or, without a GPU, the CPU build of that package.

# ---- The GPU is out of reach
- id: driver-555-in-wsl
  match: ['error 500: named symbol not found']
  cause: no_gpu_access
  level: strong
  symptom: no_gpu
  summary: From Windows driver 555, WSL2 has a library that older container toolkits do not mount.
  remedy: >-
    Update Docker Desktop to 4.31 or later, or the NVIDIA Container Toolkit to 1.14.4 or later.
  source: https://github.com/NVIDIA/nvidia-container-toolkit/issues/520
  case: health
- id: fabric-manager
  match: ['system not yet initialized']
  cause: no_gpu_access
  level: strong
  warning: true
  symptom: no_gpu
  summary: GPUs that NVSwitch joins cannot start without NVIDIA's Fabric Manager.
  remedy: On the host, install nvidia-fabricmanager in exactly the driver's version, and start it.
  case: health
- id: image-has-driver-files
  match: ['nvidia-container-cli: mount error: file creation failed: [^ ]+ file exists']
  cause: no_gpu_access
  level: strong
  symptom: no_gpu
  summary: The image holds copies of the driver's libraries where the toolkit mounts the host's.
  remedy: Build an image without libcuda.so* and libnvidia-*.so* in /usr/lib.
- id: container-lost-gpu
  match: ['failed to initialize nvml: unknown error']
  cause: no_gpu_access
  level: likely
  symptom: no_gpu
  summary: The container may not open the GPU's devices. A reload of systemd can take them away.
  remedy: >-
    Restart the container. To keep the GPU, attach it through CDI or use Docker's cgroupfs driver,
    and set no-cgroups = false in the container toolkit's config.toml.
  source: https://github.com/NVIDIA/nvidia-container-toolkit/issues/48
  case: health
- id: driver-stuck
  match: ['cuda unknown error - this may be due']
  cause: no_gpu_access
  level: likely
  warning: true
  symptom: no_gpu
  summary: The driver cannot start CUDA, as happens after a suspend or an update.
  remedy: Reload its module with `rmmod nvidia_uvm` and `modprobe nvidia_uvm`, or reboot.
  case: health
- id: gpu-busy
  match: ['busy or unavailable']
  cause: no_gpu_access
  level: likely
  warning: true
  symptom: no_gpu
  summary: The GPU is there, and refuses this process. Another one may hold it in exclusive mode.
  remedy: >-
    Look for other processes and at "Compute M." in nvidia-smi, and give each process a GPU of its
    own. If the GPU is idle, reset it or reboot.
  case: health
- id: no-driver
  match:
    - 'found no nvidia driver'
    - 'nvidia driver was not detected'
    - 'no (?:cuda|hip) gpus are available'
    - 'no cuda-capable device is detected'
    - 'cudaerrornodevice'
    - 't communicate with the nvidia driver'
    - 'failed to initialize nvml: (?:gpu access|insufficient)'
    - 'unexpected error from cudagetdevicecount(?!.{0,140}error (?:2|80[34]):)'
    - 'cuda driver initialization failed'
    - 'no nvidia devices found'
    - 'no supported gpu\(s\) detected'
  cause: no_gpu_access
  level: likely
  warning: true
  symptom: no_gpu
  summary: The process cannot reach an NVIDIA driver or a GPU.
  case: health
- id: vllm-sees-no-gpu
  match: ['running on unspecified ?platform']
  cause: no_gpu_access
  level: plausible
  symptom: no_gpu
  summary: vLLM finds no GPU, and then fails in unrelated places.
- id: no-container-toolkit
  match:
    - 'could not select device driver'
    - 'unknown (?:or invalid )?runtime (?:specified|name:) nvidia'
    - 'nvidia-container-cli: (?:initialization|device|detection) error'
    - 'unresolvable cdi devices'
    - 'importerror: libcuda\.so[.\d]*: cannot open'
    - 'oserror: libcuda\.so[.\d]*: cannot open'
    - 'libcuda\.so[.\d]*: file too short'
    - 'libnvidia-ml\.so[.\d]*: cannot open'
  cause: no_gpu_access
  level: strong
  symptom: no_gpu
  summary: The driver's libraries or devices are not available to the process.
  remedy: Install the driver and the NVIDIA Container Toolkit on the host, then restart the engine.
  case: health
- id: gpu-not-seen
  match:
    - 'is_available ?(?:\(\))?\)?[^.]{0,40}?false'
    - 'print\(torch\.cuda\.is_available\(\)\)["'']? false'
    - 'invalid cuda .?(?:--)?device'
    - 'device_count ?(?:\(\))?\)?(?: ?[:=]+| is| returns| gives)? 0(?![.\d]\d)'
    - 'failed to infer device type'
    - '0 active driver'
    - 'cuda unavailable'
    - 'torch is not able to use gpu'
    - 'attempting to deserialize object on (?:a )?cuda device'
    - 'processgroupnccl is only supported with gpus'
    - 'no supported gpu backend found'
    - 'but your machine only has: \[\]'
    - 'cuda (?:is )?not (?:available|detected|found)(?!\. disabling)'
    - 'no gpus? (?:or \w+ ?\w* )?(?:is |was |were )?(?:found|detected|available)'
    - 'gpu(?<!second gpu)(?<!other gpu)(?<!2nd gpu)(?<!one gpu)s? (?:is |are |was )?(?:not|never|isn.t|aren.t) (?:being )?(?:used|detected|recogni[sz]ed|found|available|utili[sz]ed|visible|seen)'
    - '(?:not|n.t|never|unable to|fails to)(?<!i don.t)(?<!i do not)(?<!i am not)(?<!i.m not) (?:use|using|see|detect|detecting|find|recogni[sz]e|recogni[sz]ing|touch|touches|access) (?:the |my |any |a |our )?(?:nvidia )?(?:gpu|cuda\b|card)'
    - 'cpu (?:instead of|rather than) (?:the |my )?(?:gpu|cuda)'
    - 'cuda (?:as|is|=) false'
    - 'only (?:uses?|using|runs? on|running on) (?:the |my )?cpu'
    - '(?:installs?|installed|gives?|gets?|got|provides?) (?:me )?(?:the |a )?cpu[- ]?(?:only )?(?:version|build)'
    - 'falls? back to (?:the )?cpu'
    - '(?:用不了|找不到|(?:识别|检测)不到) ?(?:gpu|cuda|显卡)'
    - '(?:无法|不能|没有|未)(?:使用|调用|识别|检测到) ?(?:gpu|cuda|显卡)'
  symptom: no_gpu
  warning: true
  summary: torch sees no GPU. A CPU build, an old driver and a hidden GPU all look like this.
  case: health

# ---- Shared libraries
- id: cudnn-version
  match:
    - 'cudnn version (?:incompatibility|mismatch)'
    - 'cudnn_status_(?:sublibrary_)?version_mismatch'
  cause: library_mismatch
  level: certain
  summary: torch loaded another cuDNN than the one it was built with.
  case: conv
- id: ctranslate2-cudnn-8
  match: ['could not (?:load library|locate) (?:lib)?cudnn_(?:ops|cnn)_infer[\w.]*(?: error: [^ ]+ cannot open| please)']
  also: ['whisper', 'ctranslate2']
  cause: library_mismatch
  level: certain
  summary: CTranslate2 before 4.5 needs cuDNN 8, and torch brings cuDNN 9 from 2.4.
  remedy: >-
    Install ctranslate2 4.5 or later, with site-packages/nvidia/cudnn/lib on LD_LIBRARY_PATH. Or
    install cuDNN 8 beside it.
- id: cudnn-part-not-found
  match: ['unable to load any of \{libcudnn', 'invalid handle\. cannot load symbol cu', 'cudnn_status_sublibrary_loading_failed']
  cause: library_mismatch
  level: certain
  summary: cuDNN 9 loads its parts by name, and does not find them.
  remedy: >-
    Add the environment's site-packages/nvidia/cudnn/lib to LD_LIBRARY_PATH before Python starts
    (on Windows, torch\lib to PATH), ahead of any other cuDNN.
  case: conv
- id: nccl-symbol
  match: ['undefined symbol: nccl']
  cause: library_mismatch
  level: certain
  summary: torch loaded an older NCCL than it was built with.
  remedy: >-
    Uninstall every nvidia-nccl package, since those for different CUDAs overwrite each other, and
    reinstall torch. Take any other NCCL off LD_LIBRARY_PATH.
  case: health
- id: cuda-library-symbol
  match:
    - 'lib(?:cudnn|cublas|cusparse|cusolver|cufft|curand|cupti|nccl|nvrtc|cudart)[\w.]*: ?(?:undefined symbol|symbol |version )'
    - 'undefined symbol: _{0,2}(?:nvjitlink|cublas|cudnn|cusparse|cupti|cuda[a-z])'
    - 'libtorch_\w+\.so: undefined symbol: _z'
    - 'not defined in file lib(?:cu|nv)'
    - 'could not load (?:library|symbol) (?:lib)?(?:cudnn|cublas)'
    - 'could not locate (?:cudnn|zlibwapi|cublas)\w*\.dll'
    - 'error loading "[^"]{0,200}(?:cudnn|cublas|cusparse|cufft|nvrtc)\w*\.dll'
  unless: ['paging file is too small', 'winerror 1455']
  cause: library_mismatch
  level: certain
  summary: CUDA libraries of different versions were loaded into one process, or one is missing.
  source: https://github.com/pytorch/pytorch/issues/111469
  case: conv
- id: cublas-shadowed
  match: ['cublas_status_invalid_value']
  also: ['(?:unset|clear|remov)\w* (?:the |my )?\$?ld_library_path']
  cause: library_mismatch
  level: likely
  summary: The wheel's cuBLAS can pick up a system cuBLASLt of another version.
  source: https://github.com/pytorch/pytorch/pull/174320
  case: health
- id: cudnn-shadowed
  match: ['unable to find an engine to execute', 'cudnn_status_(?:not_initialized|internal_error)']
  also: ['(?:goes away|went away|works|fixed|solved)[^.?]{0,30}unset\w* \$?ld_library_path', 'unset\w* \$?ld_library_path[^.?n]{0,8}(?:fix|solve|help|work)']
  cause: library_mismatch
  level: likely
  summary: The error depends on LD_LIBRARY_PATH, so a system library shadows one of torch's.
  case: conv
- id: windows-runtime
  match: ['error loading "[^"]{0,200}(?:fbgemm|c10|shm|asmjit)\.dll']
  also: ['winerror 126']
  cause: library_mismatch
  level: likely
  summary: A runtime library that torch's DLLs need is missing from this Windows.
  remedy: >-
    Install the current Visual C++ Redistributable, and the latest patch of this torch release.
- id: extension-wants-other-cuda
  match: ['lib(?:cudart|cusparse|cublas|nvrtc|npp\w+)\.so[.\d]*: cannot open shared']
  also: ['import _c\b', 'mmcv', 'torch.(?:sparse|scatter|cluster|geometric)', 'torch(?:audio|codec)', 'flash.attn', 'vllm[./]_c', 'vllm/platforms']
  unless: ['from torch\._c import']
  cause: package_mismatch
  level: strong
  summary: An extension was built for another CUDA than the one that torch brings.
  remedy: >-
    Install the package's build for torch's CUDA: torchaudio and torchcodec from torch's own index,
    others from their makers' releases. Or install a torch for the CUDA in the missing file's name.
- id: cuda-library-missing
  match:
    - 'error: lib(?:cudnn|cublas|cusparse|cusolver|cufft|curand|cupti|nccl|nvrtc|cudart|nvjitlink|nvtoolsext|nvshmem|cufile)[\w.]*: cannot open shared'
    - 'libcu\w+\.so[.\d\[\]-]* not found in the system path'
    - 'library (?:lib)?cublas[\w.]* is not found'
    - 'failed to open (?:lib)?nvrtc-builtins'
  cause: library_mismatch
  level: likely
  summary: A CUDA library of the version that the build needs is not on the library path.
  remedy: >-
    If torch asks for it, reinstall torch with its dependencies in a new environment. If another
    package does, install the nvidia-* package of that version and add its lib folder to
    LD_LIBRARY_PATH.
  case: health
- id: jetson-library-missing
  match: ['lib(?:cudss|cusparselt|nvpl_\w+)\.so[.\d]*: cannot open shared']
  also: ['\bjet(?:son|pack)\b', '\borin\b', 'tegra', 'libcudss', 'libnvpl']
  cause: library_mismatch
  level: strong
  summary: This torch links an NVIDIA library that neither its wheel nor the CUDA toolkit brings.
  remedy: Install the one that the error names (cuDSS, cuSPARSELt or NVPL) from NVIDIA's repository.
- id: old-libstdcxx
  match: ['libstdc\+\+\.so\.6: version .?(?:glibcxx|cxxabi)_[\d.]+.? not found']
  cause: library_mismatch
  level: likely
  summary: The libstdc++ that was loaded, often conda's own, is older than a binary needs.
  remedy: >-
    In conda, run `conda install -c conda-forge libstdcxx-ng`. Otherwise use a newer base system,
    or compile the package on this one.
- id: system-library
  match: ['version .?(?:glibc|glibcxx|cxxabi)_[\d.]+.? not found']
  cause: library_mismatch
  level: likely
  summary: The system's C or C++ library is older than a binary needs.
  remedy: >-
    Use a newer base system, or compile the package on this one. An optional package, such as
    pyg-lib, can be uninstalled.
- id: executable-stack
  match: ['cannot enable executable stack as shared object requires']
  cause: library_mismatch
  level: strong
  summary: The library asks for an executable stack, which glibc refuses from 2.41.
  remedy: Use a later release of its package, or run `patchelf --clear-execstack` on the library.
- id: static-tls
  match: ['cannot allocate memory in static tls block']
  cause: library_mismatch
  level: likely
  summary: A library with thread-local data, usually libgomp on Arm, was loaded too late.
  remedy: Import torch first, or put the library that the error names in LD_PRELOAD.
- id: windows-runtime-shadowed
  match: ['winerror 1114\].{0,200}?c10\.dll', 'dll load failed while importing libtriton']
  cause: library_mismatch
  level: likely
  summary: A DLL fails to start, as it does where an older Visual C++ runtime was loaded first.
  remedy: >-
    Install the current Visual C++ Redistributable, replace any older msvcp140.dll and
    vcruntime140.dll beside python.exe, and import torch before Qt.
- id: two-openmp-runtimes
  match: ['omp: error #15']
  cause: library_mismatch
  level: likely
  summary: Two copies of the OpenMP runtime were loaded into one process.
  remedy: Take torch and NumPy both from pip or both from conda. KMP_DUPLICATE_LIB_OK=TRUE hides it.
- id: nvcc-mismatch
  match:
    - 'detected cuda version \([\d.]+\) mismatches'
    - 'cuda extensions are being compiled with a version of cuda that does not match'
    - 'does not match the version torch was compiled with'
  cause: library_mismatch
  level: strong
  summary: An extension is being compiled by an nvcc that does not fit torch's CUDA.
  remedy: >-
    Point CUDA_HOME at a toolkit of torch's CUDA version, or install the torch build for your nvcc.

- id: toolchain-too-old
  match:
    - 'is only supported on cuda 1\d\.\d and above'
    - 'cuda 1\d\.\d or higher is required'
    - 'build pytorch with a too old version of gcc'
    - 'need gcc \d+ or later'
    - 'less than the minimum required version by cuda'
    - 'c\+\+\d\d or later compatible compiler is required'
    - 'unrecognized command.line option .-std=c\+\+(?:17|20)'
  cause: library_mismatch
  level: likely
  in_a_build: &compiler Install a compiler of a suitable version, and set CC and CXX.
  summary: The nvcc or the C++ compiler that was found is older than this code needs.
  remedy: >-
    Install a later one. Name a CUDA toolkit of torch's version in CUDA_HOME and PATH, and the
    compiler in CC and CXX.
- id: host-compiler-too-new
  match: ['unsupported (?:gnu|clang|microsoft visual studio) version', 'greater than the maximum required version by cuda']
  cause: library_mismatch
  level: strong
  in_a_build: *compiler
  summary: This nvcc does not accept the C++ compiler.
  remedy: >-
    Install a compiler of a version that the message allows and name it in CC and CXX, or use a
    later CUDA.

# ---- A program or a system package is missing
- id: no-compiler
  match:
    - 'failed to find c compiler'
    - 'no working c\+\+ compiler found'
    - 'invalidcxxcompiler'
    - 'compiler: cl(?:\.exe)? is not found'
    - 'microsoft visual c\+\+ [\d.]+ or greater is required'
    - 'no such file or directory: .(?:[\w/-]*[/-])?(?:gcc|g\+\+|cc|c\+\+)[''"]'
    - 'command .[\w/-]*(?:gcc|g\+\+). failed: no such file'
    - 'command .\[.(?:which|where)., .(?:c\+\+|cl).\]. returned non-zero'
    - '(?:stdlib|stdio)\.h: no such file'
    - 'cannot execute .cc1plus'
    - 'cannot find compiler .cl\.exe'
    - 'could not locate a supported microsoft visual c'
    - 'cannot open include file: .(?:algorithm|crtdbg\.h|omp\.h)'
  cause: missing_tool
  level: certain
  summary: triton, torch.compile and extensions compile code as they run, and find no compiler.
  remedy:
    - {if: container, say: "The compiler must be inside the image."}
    - {unless: windows mac, say: "On Debian and Ubuntu, install build-essential."}
    - {if: mac, say: Run `xcode-select --install`.}
    - unless: linux mac container
      say: >-
        On Windows, install Visual Studio's Build Tools for C++, and start the program from their
        x64 Native Tools prompt.
  experiment:
    script: |-
      import os

      import torch

      device = os.environ.get("MATRIX_DEVICE", "cpu")
      torch.compile(lambda x: x.sin() + 1)(torch.ones(8, device=device))
    container: {apt: [build-essential]}
    # matrix's own images have a compiler, so torch and triton are sent to one that is not there.
    broken: {env: {CC: missing-compiler, CXX: missing-compiler}}
- id: no-python-headers
  match:
    - 'python\.h.?:? (?:no such file|file not found|not found)'
    - 'include file:? .python\.h'
    - 'cannot open file .python3\d+\.lib'
  cause: missing_tool
  level: certain
  in_a_build: Install Python's headers, such as python3-dev.
  summary: Code is being compiled against Python, whose headers are not installed.
  remedy: >-
    Install the headers of this very Python: python3.X-dev on Debian and Ubuntu, and the folders
    include and libs for an embedded Python on Windows.
- id: no-libcuda-to-link
  match: ['cannot find -lcuda\b', 'libcuda\.so cannot found']
  cause: missing_tool
  level: strong
  summary: The linker finds no libcuda.so, which triton and extensions link against.
  remedy: >-
    Run ldconfig on the driver's folder, or add the CUDA toolkit's lib64/stubs to LIBRARY_PATH.
- id: triton-build-failed
  match: ['cuda_utils\.c[\w.-]*.{0,900}?returned non-zero exit status', 'failed to compile.{0,400}?cuda_utils\.c']
  cause: missing_tool
  level: likely
  summary: triton could not compile its helper. Python's headers or libcuda.so are usually missing.
  remedy: >-
    Install python3.X-dev and build-essential; an embedded Python on Windows needs the folders
    include and libs. The compiler's own message says what it lacks.
- id: no-nvcc
  match:
    - 'cuda_home (?:environment variable is not set|does not exist)'
    - 'no such file or directory: .[^ ]*nvcc'
    - 'could not find nvcc'
    - 'nvcc: not found'
    - '(?:cuda(?:_runtime(?:_api)?|_fp16)?|cusparse|cublas_v2|curand(?:_kernel)?)\.h: no such file'
    - 'no cmake_cuda_compiler could be found'
    - 'nvcc: command not found'
  cause: missing_tool
  level: strong
  summary: CUDA code is being compiled, and there is no CUDA toolkit. torch's wheels bring no nvcc.
  remedy: >-
    Install a toolkit of torch's CUDA version and set CUDA_HOME, use a -devel image, or install a
    wheel of the package that is already built.
- id: no-development-files
  match: ['fatal error: (?:cudnn|nccl|mpi|libaio|numa)\.h: no such file', 'cannot find -l(?:curand|cudart|cublas|cudnn)\b']
  cause: missing_tool
  level: likely
  summary: An extension is being compiled against a library whose development files are not found.
  remedy: >-
    Install the development package of the library that the error names. If it is installed, as
    cuDNN and NCCL are under site-packages/nvidia, add its folders to CPATH and LIBRARY_PATH.
- id: deepspeed-builds-without-torch
  match: ['unable to pre-compile (?:ops without torch installed|async_io|sparse_attn)']
  cause: missing_tool
  level: strong
  summary: DeepSpeed is compiling its operators as it installs, and lacks torch or a library there.
  remedy: >-
    Set DS_BUILD_OPS=0, so that they are compiled when used, and install it after torch with
    --no-build-isolation.
- id: no-rust
  match: ['t find rust compiler', 'cargo, the rust package manager, is not installed']
  cause: missing_tool
  level: strong
  in_a_build: &program A program that the build calls is missing. Install it, or list it under `apt`.
  summary: A package, usually tokenizers, has no wheel for this Python and needs Rust to compile.
  remedy: Use a later release of it, or an older Python that it has a wheel for. Or install Rust.
- id: no-triton
  match: ['cannot find a working triton installation', 'error: no module named .triton[''"]']
  cause: missing_tool
  level: likely
  warning: true
  summary: The code needs triton, which torch brings only in its GPU builds for Linux.
  remedy: >-
    Install the triton for this torch (on Windows, triton-windows), or do without torch.compile.
- id: no-package
  match:
    - 'error: no module named .(?:flash_attn|xformers|bitsandbytes|torchcodec|torch_(?:scatter|sparse|cluster)|sageattention)[''"]'
    - 'error: no module named .(?:torchao|flashinfer|mamba_ssm|causal_conv1d|pytorch3d|detectron2|pyg_lib|amp_c|fused_layer_norm_cuda)[''"]'
    - 'name .(?:xformers|flash_attn_\w*func). is not defined'
    - 'no package metadata was found for (?:bitsandbytes|flash.attn|xformers|torchao)'
    - 'not found in your environment: flash_attn'
    - 'the package flash_attn seems to be not installed'
    - 'torchcodec is required for'
    - 'please install .torchcodec'
    - 'requires either .pyg-lib. or .torch-sparse'
  cause: missing_tool
  level: plausible
  summary: A compiled package that the code needs is not installed for this Python.
  remedy: Install the build of it that is made for this torch, or turn off the feature that uses it.
- id: no-audio-backend
  match: ['t find appropriate backend to handle uri', 'no audio i/o backend is available']
  cause: missing_tool
  level: plausible
  summary: torchaudio finds no library that reads this file, if the file exists.
  remedy: Install soundfile with pip, or the shared libraries of FFmpeg 4 to 6.
- id: no-program
  match:
    - 'ninja is required to load'
    - 'no such file or directory: .(?:ninja|c?make|cargo|swig|gfortran|ffmpeg|ffprobe|git|(?:/sbin/)?ldconfig)[''"]'
    - 'command .(?:ninja|c?make|git|cargo|swig|gfortran). failed: no such file'
    - '\b(?:ninja|c?make|git|cargo|swig|gfortran): (?:command )?not found'
    - 'cmake must be installed'
    - 'ffmpeg (?:was |is )?not (?:found|installed)'
  cause: missing_tool
  level: strong
  in_a_build: *program
  summary: A program that the code calls is not on PATH.
  remedy: >-
    Install the program that the error names. For ninja, pip will do, in an activated environment.
- id: no-desktop-library
  match: ['lib(?:gl|xcb|glib-2\.0|gthread-2\.0)\.so\.\d: cannot open shared']
  cause: missing_tool
  level: strong
  summary: A desktop library that OpenCV needs is not installed, as is usual in slim images.
  remedy: Install libgl1 and libglib2.0-0, or replace opencv-python with opencv-python-headless.
- id: no-shared-python
  match: ['libpython3[.\d]*\.so[.\d]*: cannot open shared']
  cause: missing_tool
  level: strong
  summary: A package links Python's shared library, which is not installed or not on the path.
  remedy: Install libpython3.X, or add this Python's lib folder to LD_LIBRARY_PATH.
- id: no-ffmpeg
  match: ['could not load libtorchcodec']
  cause: missing_tool
  level: plausible
  summary: torchcodec did not load. Most often it finds no shared FFmpeg libraries that it supports.
  remedy: >-
    Install an FFmpeg of a version that the message lists, with its shared libraries, as conda's and
    Debian's packages and the "shared" builds for Windows have them. Put them on the library path.
    Also check that this torchcodec is for this torch: `matrix check --python` says so. torchaudio
    before 2.9 and datasets before 4 read audio without it.
  experiment:
    script: from torchcodec.decoders import VideoDecoder
    fault: {torchcodec: latest}
    container: {apt: [ffmpeg]}
- id: no-system-library
  match: ['(?:import|os)error: lib(?!cu|nv|nccl|npp|torch|c10|shm|caffe)[\w+.-]+\.so[.\d]*: cannot open shared']
  cause: missing_tool
  level: plausible
  summary: A shared library that a package links is not installed, or not on the library path.
  remedy: >-
    Install the system package that has the file in that version (`apt-file search` names it), or
    add its folder to LD_LIBRARY_PATH.

# ---- Memory
- id: vllm-memory
  match:
    - 'no available memory for the cache blocks'
    - 'larger than the (?:maximum number of tokens that can be stored in|available) kv cache'
    - 'is less than desired gpu memory utilization'
  cause: out_of_memory
  level: strong
  summary: The model and the cache that vLLM reserves do not fit in the GPU's free memory.
  remedy: Lower --max-model-len, and set --gpu-memory-utilization to the share that is really free.
- id: model-does-not-fit
  match: ['some modules are dispatched on the cpu or the disk']
  cause: out_of_memory
  level: plausible
  summary: The quantised model does not fit in the free GPU memory that was found.
  remedy: Free the GPU, use a smaller model, or set llm_int8_enable_fp32_cpu_offload=True.
- id: gpu-memory
  match:
    - 'cuda (?:error: |runtime error \(2\) ?: )?out of memory'
    - 'outofmemoryerror(?<!attribute .outofmemoryerror)(?<!import name .outofmemoryerror)'
    - 'out of memory\. tried to allocate'
    - 'cudaerrormemoryallocation'
    - 'cuda_error_out_of_memory'
    - 'cuda driver error: out of memory'
    - 'cuda failure (?:2 )?.out of memory'
    - 'allocation on device \d+ would exceed'
    - 'backend out of memory'
    - 'hip out of memory'
    - '显存(?:不足|不够|溢出)'
  unless: ['autobatch: using batch-size']
  cause: out_of_memory
  level: strong
  summary: The GPU ran out of memory.
- id: gpu-memory-after-autobatch  # the search for a batch size runs out of memory on purpose
  match: ['error: (?:cuda (?:error: )?)?out of memory']
  also: ['autobatch: using batch-size']
  cause: out_of_memory
  level: strong
  summary: The GPU ran out of memory.
- id: memory-in-words
  match: ['runs? out of (?:gpu )?(?:memory|vram)(?![^.]{0,40}\?)', 'ran out of (?:gpu )?(?:memory|vram)', 'error: out of memory']
  cause: out_of_memory
  level: plausible
  warning: true
  summary: The report says that memory ran out.
- id: library-allocation
  match: ['cudnn_status_(?:internal_error_device_)?alloc', 'cufft_alloc_failed']
  cause: out_of_memory
  level: plausible
  symptom: kernel
  summary: A CUDA library could not allocate its workspace.
  case: conv
- id: compiler-killed
  match: ['killed signal terminated program', 'virtual memory exhausted', 'cc1\w*: out of memory']
  cause: out_of_memory
  level: strong
  in_a_build: &jobs The compiler ran out of memory. Set MAX_JOBS=1 under `env`.
  summary: The compiler ran out of main memory.
  remedy: Set MAX_JOBS=1, so that one file is compiled at a time.
- id: host-memory
  match:
    - 'defaultcpuallocator: (?:can.t allocate|not enough) memory'
    - 'is killed by signal: killed'
    - 'paging file is too small'
    - 'winerror 1455'
    - 'errno 12\] cannot allocate memory'
    - 'cannot allocate memory \(12\)'
    - 'oom.?kill(?:ed|er| event)(?!"?: false)'
    - 'out of memory: kill'
    - 'memoryerror: (?:unable to allocate|std::bad_alloc)'
  cause: out_of_memory
  level: likely
  in_a_build: *jobs
  summary: The machine, or the container, ran out of main memory.
  remedy: Use fewer DataLoader workers or smaller batches, or raise the memory limit.
- id: shared-memory
  match:
    - 'insufficient shared memory'
    - 'workers are out of shared memory'
    - 'is killed by signal: bus error'
    - 'unable to write to file </torch_'
    - 'unable to allocate shared memory\(shm\)'
    - 'error while (?:creating|attaching to) shared memory segment'
    - 'failed to extend /dev/shm'
    - 'posix_fallocate failed ?: no space left'
  cause: shm_too_small
  level: certain
  summary: /dev/shm is too small for what the processes share through it.
  case: small-shm
- id: shared-memory-full
  match: ['no space left on device']
  also: ['semlock', '/dev/shm', '_share_(?:fd|filename)', '_new_shared']
  cause: shm_too_small
  level: likely
  summary: /dev/shm is full.
  case: small-shm
- id: bus-error-while-sharing
  match: ['bus error', 'sigbus']
  also: ['share_memory', 'num_workers', 'dataloader']
  cause: shm_too_small
  level: plausible
  summary: A bus error while tensors are shared is typical of a full /dev/shm.
  case: small-shm
- id: worker-died
  match: ['dataloader worker \(pid.{0,60}?exited unexpectedly', 'bus error', 'sigbus', 'nccl ?error.{0,120}?unhandled system error']
  unless: ['freeze_support', 'killed by signal: (?:killed|segm|abort)']
  symptom: worker
  wrapper: true
  summary: >-
    A process died without a reason. Shared memory, main memory and a crash all look like this.
  case: small-shm

# ---- Packages that do not fit torch
- id: torchvision-ops
  match: ['t load custom c\+\+ ops']
  cause: package_mismatch
  level: certain
  package: torchvision
  summary: torchvision's compiled operators do not load with this torch.
  experiment:
    script: |-
      import torch
      import torchvision

      torchvision.ops.nms(torch.zeros(1, 4), torch.ones(1), 0.5)
- id: transformers-wants-torch
  match: ['disabling pytorch because pytorch >=']
  cause: package_mismatch
  level: strong
  warning: true
  package: transformers
  summary: transformers asks for a later torch, and acts as if none were installed.
- id: transformers-refuses-pickles
  match: ['we now require users to upgrade torch to at least']
  cause: package_mismatch
  level: strong
  summary: From 4.52, transformers loads no pickled weights with a torch before 2.6.
  remedy: Use weights in the safetensors format, if the model has them.
  experiment:
    script: |-
      import tempfile

      import torch
      from transformers import BertConfig, BertModel

      model, folder = BertModel(BertConfig(num_hidden_layers=1)), tempfile.mkdtemp()
      model.config.save_pretrained(folder)
      torch.save(model.state_dict(), f"{folder}/pytorch_model.bin")
      BertModel.from_pretrained(folder)
    fault: {torch: 2.5.1, transformers: '4.52'}
    cures: [{transformers: '4.51'}, {torch: '2.6'}]
- id: companion-mismatch
  match:
    - 'operator torchvision::\w+ does not exist'
    - 'no such operator (?:torchvision|torchaudio|torch_\w+|xformers)::'
    - 'were compiled with different cuda (?:major )?versions'
    - 'could not run .torchvision::\w+. with arguments from the .cuda. backend'
    - 'partially initialized module .torchvision. has no attribute .extension'
    - 'mmcv==[\w.]+ is used but incompatible'
  cause: package_mismatch
  level: certain
  summary: A package that is built on torch does not belong to the installed one.
- id: xformers-schema
  match: ['have a compatible aten::_\w+ schema']
  cause: package_mismatch
  level: strong
  package: xformers
  summary: xformers expects the attention operators of another torch.
- id: xformers-wants-torchs-flash
  match: ['use_flash_attention was not enabled for build']
  also: ['xformers']
  cause: package_mismatch
  level: likely
  summary: This xformers calls torch's FlashAttention, which torch's builds for Windows lack.
  remedy: Install another release of xformers for this torch, or uninstall it.
- id: triton-interface
  match:
    - '(?:compiledkernel|jitfunction|kernelmetadata|astsource|cudadriver).(?: object)? has no attribute'
    - '(?:gridexecutor|jitfunction|astsource)\.\w+\(\) (?:takes|missing|got an unexpected)'
    - 'must be called with a dataclass type or instance.{0,200}?set torch_logs'
  cause: package_mismatch
  level: likely
  summary: torch or another package uses the internals of another release of triton.
  remedy: >-
    Install the triton (on Windows, triton-windows) of this torch: 3.1 for torch 2.5, 3.2 for 2.6,
    3.3 for 2.7, 3.4 for 2.8, 3.5 for 2.9. If a package's own code fails, take the one that it names.
- id: sageattention-binary
  match: ['dll load failed while importing (?:_fused|_qattn\w*):', 'sm\d+ kernel is not available']
  cause: package_mismatch
  level: strong
  package: sageattention
  summary: sageattention's kernels do not load with this torch.
- id: xformers-bounds-flash-attn
  match: ['requires flash-attention version >=']
  cause: package_mismatch
  level: strong
  summary: xformers accepts only a narrow range of flash-attn releases.
  remedy: >-
    Install a flash-attn in the range that the message gives, update xformers, or uninstall one of
    them.
- id: flash-attn-new-abi
  match: ['flash_attn_2_cuda[^ ]*: undefined symbol: _zn3c105errorc2ens_14sourcelocationenst7__cxx11']
  torch: [2.4.0, 2.7.0]
  cause: package_mismatch
  level: certain
  summary: >-
    This flash-attn has the new C++ ABI, as its 2.8 wheels do whatever their name says, and torch
    has the old one.
  remedy: An install of flash-attn needs --no-build-isolation.
  releases: [{torch: '2.7'}]
  source: https://github.com/Dao-AILab/flash-attention/issues/1783
  experiment:
    script: |-
      # flash-attn needs nvcc to install, and fetches its binary from its own releases.
      import torch
      import flash_attn_2_cuda
    fault: {flash-attn: 2.8.2}
    cures: [{flash-attn: 2.7.4.post1}]
- id: extension-symbol
  match:
    - 'undefined symbol: _z\w{0,12}?(?:3c10|2at|5torch|6caffe2)'
    - 'undefined symbol: (?:thp|thc|aoti_torch|torch_)'
    - 'could not load this library: [^ ]+(?:torchaudio|torchvision|torch_[sc]|pyg)'
    - 'symbol not found: __z\w{0,12}?(?:3c10|2at|5torch)'
    - 'libtorch_cuda_(?:cu|cpp)\.so: cannot open'
    - 'dll load failed while importing (?:_ext|_c|flash_attn\w*|\w+_cuda|exllama\w+):'
    - 'entry point \?[^ ]*@(?:c10|at|torch)@@'
  cause: package_mismatch
  level: strong
  summary: A compiled extension was built against another torch.
- id: extension-without-kernels
  match:
    - 'implementation for device cuda:\d+ not found'
    - 'error: no module named .(?:mmcv\._ext|vllm\._c|flash_attn_2_cuda)'
    - '_opnamespace. .(?:_c|_moe_c|torch_\w+|torchvision|pyg). object has no attribute'
    - 'xformers wasn.t buil[dt] with cuda support'
    - 'error: (?:\w+ (?:is )?)?not compiled with (?:gpu|cuda) support'
    - 'name .(?:_c|\w+_ext|\w+_cuda_\w+). is not defined'
    - 'could not load any common_ops library'
    - 'cannot (?:load|find dgl c\+\+) graphbolt(?! c\+\+ library.{0,80}cannot open)'
  cause: package_mismatch
  level: likely
  summary: An extension was installed without the compiled GPU code for this torch.
- id: bitsandbytes-binary
  match:
    - 'setup failed despite (?:gpu|cuda|rocm) being available'
    - 'bitsandbytes (?:cuda|rocm) binary at'
    - 'configured (?:cuda|rocm) binary not found'
    - 'libbitsandbytes_cpu\.so: undefined symbol: c'
    - 'bitsandbytes was compiled without gpu support'
    - 'could not load bitsandbytes native library'
    - 'libbitsandbytes_\w+\.so\.* argument of type .windowspath'
  cause: package_mismatch
  level: likely
  warning: true
  summary: >-
    This bitsandbytes has no library for torch's CUDA or for this platform, or cannot load it.
  remedy: >-
    Run `pip install -U bitsandbytes`. If `python -m bitsandbytes` still fails, use a torch for a
    CUDA that it has a library for.
- id: companion-dll
  match: ['winerror 127']
  also: ['torch(?:audio|vision|text|_sparse|_scatter|_cluster)\\?(?:_extension|extension|lib|__init__)']
  cause: package_mismatch
  level: likely
  summary: A companion package's DLL asks for a function that this torch lacks.
- id: companion-warning
  match:
    - 'xformers can.t load c\+\+/cuda extensions'
    - 'require(?:s|ment) torch==[\w.+]+, but you(?:.ll)? have torch'
    - 'is incompatible with torch=='
    - 'an issue occurred while importing .(?:torch-|pyg-)'
    - 'cpp extensions due to incompatible torch version'
  cause: package_mismatch
  level: likely
  warning: true
  summary: A package says that it was made for another torch.
- id: version-demanded
  match:
    - 'error: [^:]{0,120}?(?:requires?|needs?) (?:the latest version of |(?:py)?torch ?>=|[\w-]+ ?>= ?\d)'
    - 'is required for a normal functioning of this module, but found'
    - 'is already used by a transformers config'
    - 'found an incompatible version of'
    - 'requires [\w-]+ (?:version )?[<>=]=[^ ]{1,40} but (?:got|found) '
    - 'you need flash_attn package version to be'
    - 'error: [^:]{0,160}?please (?:upgrade|update) (?:your )?(?:transformers|accelerate|peft|diffusers|bitsandbytes|torchao|timm)\b'
    - 'with minimum required version [\d.]+ is not installed'
  cause: package_mismatch
  level: likely
  summary: A package needs another release of a package that it uses.
  remedy: Install the release that the message, or the failing package's requirements, ask for.
- id: model-newer-than-transformers
  match:
    - 'but transformers does not recognize this architecture'
    - 'rope_scaling must be a dictionary with'
    - 'did not match any variant of untagged enum (?:modelwrapper|pypretokenizer)'
    - 'tokenizer class \w+ does not exist or is not currently imported'
  cause: package_mismatch
  level: likely
  summary: The model's files are newer than this transformers and its tokenizers.
  remedy: Run `pip install -U transformers tokenizers`.
- id: transformers-cache-changed
  match: ['dynamiccache. object has no attribute .(?:get_max_length|seen_tokens|get_usable_length|key_cache)']
  cause: package_mismatch
  level: strong
  summary: >-
    The model's code uses a part of transformers' cache that was removed between 4.49 and 4.56.
  remedy: >-
    Install the transformers_version of the model's config.json, or do without trust_remote_code.
- id: written-for-transformers-4
  match: ['object has no attribute .(?:all_tied_weights_keys|forced_bos_token_id|rope_theta|(?:batch_)?encode_plus|additional_special_tokens)']
  cause: package_mismatch
  level: likely
  summary: The code uses an attribute that changed with transformers 5.
  remedy: Update the code that defines or loads the model.
  releases: [{transformers: <5}]
- id: remote-code
  match: ['attributeerror: .(?!nonetype|list|str|dict|tuple|tensor)\w+. object has no attribute', 'typeerror: [^:]{0,80}unexpected keyword argument']
  also: ['modules[/\\]transformers_modules']
  cause: package_mismatch
  level: plausible
  summary: >-
    The code that came with the model was probably written for another release of transformers.
  remedy: Install the transformers_version of the model's config.json.
- id: transformers-renamed-argument
  match: ['unexpected keyword argument .evaluation_strategy']
  cause: package_mismatch
  level: strong
  summary: Later releases of transformers 4 no longer take evaluation_strategy.
  remedy: Write eval_strategy, or update the package that passes it.
- id: trainer-arguments-changed
  match:
    - 'trainer\.__init__\(\) got an unexpected keyword argument .(?:tokenizer|dataset_text_field|max_seq_length|packing)'
    - 'sftconfig\.__init__\(\) got an unexpected keyword argument .max_seq_length'
  cause: package_mismatch
  level: likely
  summary: The code was written for an older trl or transformers.
  remedy: >-
    Write processing_class for tokenizer and max_length for max_seq_length, and give dataset options
    to SFTConfig. Or install the releases that the code was written for.
- id: trainer-counts-items
  match: ['unexpected keyword argument .num_items_in_batch', 'training_step\(\) takes 3 positional arguments but 4']
  cause: package_mismatch
  level: likely
  summary: From 4.46, transformers' Trainer passes num_items_in_batch, which this code does not take.
  remedy: Add that parameter, or update the package that subclasses Trainer.
  releases: [{transformers: <4.46}]
- id: accelerate-does-not-fit
  match:
    - 'accelerator\.\w+\(\) got an unexpected keyword argument .(?:use_seedable_sampler|keep_torch_compile|even_batches)'
    - 'adamw. object has no attribute .train'
  cause: package_mismatch
  level: likely
  summary: transformers and accelerate are from different times.
  remedy: Run `pip install -U transformers accelerate`, or install an accelerate as old as transformers.
- id: rotary-embedding-changed
  match: ['rotaryembedding\.forward\(\) (?:got an unexpected keyword argument .seq_len|missing 1 required)', 'attention. object has no attribute .(?:rotary_emb|num_heads)']
  also: ['transformers']
  cause: package_mismatch
  level: plausible
  summary: The code patches attention layers, which transformers changed in 4.38 and again in 4.48.
  remedy: Install the transformers that the code was written for, or update the code.
- id: adapter-newer-than-peft
  match: ['loraconfig\.__init__\(\) got an unexpected keyword argument .(?:eva_config|corda_config|layer_replication|use_dora|use_rslora|exclude_modules|lora_bias)']
  cause: package_mismatch
  level: likely
  summary: The adapter or the code is for a later peft.
  remedy: Run `pip install -U peft`.
- id: datasets-without-scripts
  match: ['dataset scripts are no longer supported']
  cause: package_mismatch
  level: likely
  summary: From 4.0, datasets runs no loading scripts.
  remedy: Use a Parquet copy of the data set.
  releases: [{datasets: <4}]
- id: datasets-and-fsspec
  match: ['can only be an entire path component', 'cached in a localfilesystem is not supported']
  cause: package_mismatch
  level: likely
  summary: This datasets is older than the installed fsspec.
  remedy: Run `pip install -U datasets fsspec huggingface_hub`.
- id: hub-token-argument
  match: ['got an unexpected keyword argument .use_auth_token']
  cause: package_mismatch
  level: likely
  summary: huggingface-hub 1, transformers 5 and pyannote.audio 4 take no use_auth_token.
  remedy: Write token, update the package that passes it, or go back to the major release before.
- id: transformers-with-keras-3
  match: ['version of keras is keras 3, but this is not yet supported']
  cause: package_mismatch
  level: strong
  summary: transformers finds TensorFlow, and does not support its Keras 3.
  remedy: Install tf-keras, or set USE_TF=0.
- id: custom-op-annotations
  match: ['infer_schema\(func\): parameter \w+ has unsupported type']
  cause: package_mismatch
  level: likely
  summary: A package declares an operator with type annotations that this torch cannot read.
  remedy: Update torch, or use an older release of the package that is being imported.
- id: torch-files-mixed
  match: ['assertionerror: duplicate template name', 'only a single torch_library can be used', 'function ._has_torch_function. already has a docstring']
  cause: package_mismatch
  level: plausible
  summary: torch was loaded twice, or the files of two releases are mixed.
  remedy: Restart Python. If it persists, remove torch's folder and install it again.
- id: triton-older-than-toolkit
  match: ['triton only support cuda 10\.0 or higher, but got', 'unsupported \.version \d\.\d; current version is']
  cause: package_mismatch
  level: likely
  summary: This triton and the ptxas that it uses are for different CUDAs.
  remedy: Unset TRITON_PTXAS_PATH, and use a later torch with its own triton.
- id: python-too-old
  match: ['unsupported operand type\(s\) for : .(?:type|_genericalias|types\.genericalias).', 'typeerror: .type. object is not subscriptable']
  also: ['python ?3\.?[6-9]\b']
  cause: package_mismatch
  level: likely
  summary: The code uses type annotations of a later Python.
  stated: {python: [~, '3.10']}
  blames: [python]
  remedy: Use Python 3.10 or later, or an older release of the failing package.
- id: annotation-needs-later-python
  match: ['typeerror: type .\w+\.[\w.]+. is not subscriptable']
  also: ['def \w+\(.{0,200}?-> ']
  cause: package_mismatch
  level: plausible
  summary: The code uses type annotations of a later Python.
  blames: [python]
  remedy: Use a later Python, or another release of the failing package.
- id: python-too-new
  match: ['error: no module named .(?:distutils|imp|audioop|pyaudioop|cgi)[''"]', 'pkgutil. has no attribute .impimporter', 'mutable default <class .{0,120}? is not allowed']
  cause: package_mismatch
  level: likely
  summary: A package uses something that Python removed between 3.11 and 3.13.
  stated: {python: ['3.11', ~]}
  blames: [python]
  remedy: Update the package, or use Python 3.10.
- id: protobuf-version
  match: ['descriptors cannot (?:not )?be created directly', 'messagefactory. object has no attribute .getprototype']
  cause: package_mismatch
  level: likely
  warning: true
  summary: A package was made for an older protobuf.
  remedy: Update the failing package, or install an older protobuf.
- id: quantised-model-moved
  match: ['is not supported for 4-bit (?:or 8-bit bitsandbytes|quantized) models']
  cause: package_mismatch
  level: plausible
  summary: A 4-bit model is moved, which older releases of transformers and bitsandbytes refuse.
  remedy: Update transformers, accelerate and bitsandbytes together, or leave out the .to() call.
- id: no-pkg-resources
  match: ['error: no module named .pkg_resources[''"]']
  cause: package_mismatch
  level: likely
  summary: The code needs pkg_resources, which recent releases of setuptools no longer have.
  remedy: Install "setuptools<81". To build a package with it, add --no-build-isolation.
- id: no-wheel
  match:
    - 'whl is not a supported wheel on this platform'
    - 'could not find a version that satisfies the requirement (?:torch|triton|xformers|vllm|bitsandbytes)'
    - 'doesn.t have a source distribution or wheel for the current platform'
    - 'no matching distribution found for (?:torch|triton|xformers|vllm|bitsandbytes)'
  cause: package_mismatch
  level: likely
  summary: That release has no wheel for this Python and platform on the index that was asked.
  remedy: >-
    Use a Python that the release supports, or a release that supports this Python. A torch with
    +cu in its version needs PyTorch's own index. For an Intel Python on a Mac, torch ended with 2.2.2.
- id: lazy-import-failed
  match: ['could not import module .\w+.\. are this object']
  cause: package_mismatch
  level: plausible
  wrapper: true
  summary: >-
    transformers hides an import that failed. Most often it is a torchvision for another torch.
  remedy: Run `python -c "import torchvision"`. If that fails, reinstall it together with torch.
- id: python-unsupported
  match: ['dynamo is not supported on python', 'not yet supported for torch\.compile', 'torch\.compile is not supported on python']
  cause: package_mismatch
  level: strong
  summary: torch.compile of this torch does not support this Python or system.
  blames: [torch, python]
  remedy: Use a later torch, or an earlier Python. Python 3.12 needs torch 2.4, and 3.13 needs 2.6.
- id: other-symbol
  match: ['(?:import|os)error: [^ ]+\.so[.\d]*: undefined symbol', 'error: operator \w+::\w+ does not exist']
  cause: package_mismatch
  level: plausible
  summary: A compiled package was built against another release of a library that it uses.
- id: image-extension
  match: ['failed to load image python extension']
  cause: package_mismatch
  level: possible
  warning: true
  summary: >-
    torchvision could not load its image extension. That is harmless unless it decodes images.
- id: torch-before-numpy-2
  match: ['runtimeerror: numpy is not available', 'failed to initialize numpy: _array_api', 'compiled using numpy 1\.x']
  unless: ['module compiled against api version']
  torch: [~, 2.3.0]
  cause: package_mismatch
  level: strong
  warning: true
  summary: torch before 2.3 is compiled against NumPy 1, and NumPy 2 is installed.
  stated: {numpy: ['2', ~]}
  remedy: Change one of the two.
  source: https://github.com/pytorch/pytorch/issues/132179
  case: numpy2
  experiment:
    fault: {torch: 2.2.2, numpy: '2'}
    cures: [{numpy: '<2'}, {torch: 2.3.1}]
- id: numpy-too-old
  match: ['module compiled against api version']
  cause: package_mismatch
  level: strong
  warning: true
  blames: [numpy]
  summary: torch, or another compiled package, was built against a later NumPy than this one.
  remedy: Update NumPy.
- id: numpy-2
  match:
    - 'compiled using numpy 1\.x cannot be run in'
    - 'runtimeerror: numpy is not available'
    - '_array_api not found'
    - 'numpy\.dtype size changed'
    - 'could not infer dtype of numpy\.(?:float(?:32|64)|u?int8|int(?:32|64))'
    - 'expected np\.ndarray \(got numpy\.ndarray\)'
    - 'numpy\.core\.multiarray failed to import'
  unless: ['module compiled against api version']
  cause: package_mismatch
  level: strong
  warning: true
  summary: torch, or another compiled package, does not fit the installed NumPy.
  remedy: Reinstall or update the package that fails, so that it fits this NumPy.
  releases: [{numpy: <2}]
  source: https://github.com/pytorch/pytorch/issues/132179
  case: numpy2
- id: written-for-numpy-1
  match: ['was removed in the numpy 2\.0 release', 'unable to avoid copy while creating an array', 'numba needs numpy \d']
  cause: package_mismatch
  level: likely
  summary: A package was written for an older NumPy.
  remedy: Update the failing package.
  releases: [{numpy: <2}]
- id: mkl-2024
  match: ['undefined symbol: ijit_']
  cause: package_mismatch
  level: certain
  summary: Conda builds of torch up to 2.4 need a symbol that MKL dropped in 2024.1.
  remedy: Install "mkl<2024.1".
  source: https://github.com/pytorch/pytorch/issues/123097
  case: health

# ---- Messages that many causes share
- id: no-algorithm
  match:
    - 'unable to find a valid cudnn algorithm'
    - 'no valid convolution algorithms available'
    - 'unable to find an engine to execute this computation'
  symptom: kernel
  hides_memory: true
  summary: >-
    Every cuDNN algorithm failed, and torch discards the reasons. A full GPU, an unsupported GPU
    and a bug all look like this.
  case: conv
- id: library-failed
  match:
    - 'cudnn_status_(?:internal_error|not_initialized|execution_failed|mapping_error)'
    - 'cublas_status_(?:not_initialized|execution_failed|internal_error|alloc_failed)'
    - 'cusolver_status_internal_error'
    - 'nvml_success == r internal assert failed'
    - 'cufft_internal_error'
    - 'cublas runtime error'
  symptom: kernel
  hides_memory: true
  summary: >-
    A CUDA library failed without saying why. A full GPU, an unsupported GPU and an earlier bad
    index all look like this.
  case: conv
- id: library-refused
  match:
    - 'cudnn_status_(?:not_supported|bad_param)'
    - 'cublas_status_(?:not_supported|invalid_value)'
    - 'cusparse_status_\w+'
    - 'device kernel image is invalid'
    - 'ptx jit compilation failed'
  symptom: kernel
  summary: A CUDA library refused the call, usually for its shapes, layout or types.
  case: conv
- id: disk-full
  match: ['no space left on device', 'disk quota exceeded']
  unless: ['/dev/shm', 'shared memory', 'semlock', '_share_']
  symptom: elsewhere
  in_a_build: The disk is full. Free some space; `matrix clean` helps.
  summary: A disk, or the quota on it, is full.
  remedy: Free some space, or point TMPDIR and the caches at a larger disk.
- id: no-network
  match:
    - 'failure in name resolution'
    - 'not resolve host'
    - 'name or service not known'
    - 'network is unreachable'
    - 'urlopen error'
    - 'exceptions\.connectionerror'
    - 'http error \d{3}'
  symptom: elsewhere
  in_a_build: 'The build tried to download something. In a container that takes `network: true`.'
  summary: A download or a connection failed.
  remedy: Check the address, the network and HTTPS_PROXY where the program runs.
- id: half-on-cpu
  match: ['not implemented for .half.']
  summary: An operator has no fp16 version on the device that it ran on, which is usually the CPU.
  remedy: Check that the model is on the GPU. On the CPU, use float32 or a later torch.
- id: extension-build-failed
  match: ['error compiling objects for extension', 'error building extension .\w', 'failed building wheel for (?:flash.attn|xformers|mamba.ssm|causal.conv1d|torch.(?:scatter|sparse|cluster))']
  summary: An extension did not compile. The reason is the compiler's first error, further up.
  remedy: >-
    Prefer a release of the package that has a wheel for this torch, CUDA and Python. To compile it,
    use an nvcc of torch's CUDA and --no-build-isolation, and set MAX_JOBS=4 to save memory.
- id: rocm-kernel-failed
  match: ['memory access fault by gpu node', 'miopenstatus(?:unknown|internal)error']
  summary: A ROCm kernel failed. Code for another GPU, the Linux driver and a bug all look like this.
  remedy: >-
    Use a ROCm build that lists this GPU, without HSA_OVERRIDE_GFX_VERSION, and clear ~/.cache/miopen.
    Which kernel and firmware suit it is not in the catalogue.
- id: no-attention-kernel
  match: ['no available kernel\. aborting execution']
  summary: The code allows only attention kernels that do not serve this GPU, build or input.
  remedy: Remove the sdpa_kernel or sdp_kernel block, or allow the math backend in it.
- id: nan-in-convolution
  match: ['convolutionbackward\d?.? returned nan']
  symptom: kernel
  summary: >-
    Anomaly mode names the first node that gives NaN. An overflow in a later layer does that, and
    so may a GPU that the build's cuDNN does not know.
  case: d-res2net-nan
- id: nan-loss
  match: ['loss (?:is|goes to|becomes|turns) nan', 'nan loss', 'loss[:=] ?nan']
  symptom: kernel
  summary: A NaN loss is usually the model's own, unless the build has no code for the GPU.
  case: conv
- id: slow-start
  match:
    - '(?:gpu|cuda)[^.]{0,40}?(?:takes?|took|hangs?|stuck|freezes)[^.]{0,30}?(?:minutes|hour|forever|long time)'
    - 'takes? [^.]{0,30}?(?:\d+ ?min|an hour)[^.]{0,20}?to (?:start|load|move|begin)'
    - '\.cuda\(\)[^.]{0,20}?(?:hang|stuck|freez|very slow)'
  symptom: kernel
  summary: A first use of the GPU that takes minutes is typical of the driver compiling PTX.
  case: b-first-kernel

# ---- Known bugs and changes. `torch` is [first affected, first fixed].
- id: conv3d-half
  match: ['unable to find a valid cudnn algorithm']
  also: ['conv3d']
  symptom: kernel
  half: true
  summary: No cause is established for this with Conv3d, fp16 and DDP; a full GPU is one candidate.
  source: https://github.com/open-mmlab/mmcv/issues/885
  case: a-conv3d-ddp
- id: permuted-convolution
  match: ['cudnn_status_not_supported']
  also: ['backward', 'permute']
  torch: [1.4.0a0, 1.5.0]
  cause: known_bug
  level: likely
  summary: On torch 1.4 the backward pass of a 1x1 convolution fails when its input was permuted.
  remedy: Call .contiguous() after the permute.
  experiment: {cures: [{torch: 1.5.0}]}
  source: https://github.com/pytorch/pytorch/issues/32395
  case: c-permuted-conv
- id: rnn-autocast
  match: ['cudnn_status_bad_param']
  also: ['(?:lstm|gru|rnn).{0,2000}?(?:autocast|mixed.precision|\bamp\b)', '(?:autocast|mixed.precision|\bamp\b).{0,2000}?(?:lstm|gru|rnn)']
  torch: [1.6.0a0, 1.7.0]
  any_torch: true
  half: true
  cause: known_bug
  level: likely
  summary: Before torch 1.7.0, autocast gave cuDNN RNNs fp16 input beside fp32 weights.
  remedy: Cast the RNN's input with .float(). A 1.7.0a0 snapshot may still have the bug.
  experiment: {fault: {torch: 1.6.0}, cures: [{torch: 1.7.0}]}
  source: https://github.com/pytorch/pytorch/issues/36428
  case: e-lstm-autocast
- id: lstm-length
  match: ['cudnn_status_not_supported']
  also: ['lstm.{0,2000}?(?:6553[56]|long sequence|sequence length)', '(?:6553[56]|long sequence|sequence length).{0,2000}?lstm']
  cause: known_bug
  level: likely
  summary: cuDNN's LSTM refuses sequences of 65,536 steps or more.
  remedy: Feed the sequence in pieces, or turn cuDNN off for this layer.
  source: https://github.com/pytorch/pytorch/issues/133751
  case: lstm-length
- id: attention-nan
  match: [' nan\b', 'not finite', 'non-finite']
  also: ['(?:attention|sdpa).{0,300}?cudnn', 'cudnn.{0,300}?(?:attention|sdpa)', 'attention-nan']
  torch: [2.11.0, ~]
  half: true
  cause: known_bug
  level: plausible
  summary: cuDNN attention can give NaN gradients under an explicit mask (measured on torch 2.11).
  remedy: Choose another backend with torch.nn.attention.sdpa_kernel.
  source: https://github.com/pytorch/pytorch/issues/196678
  case: attention-nan
- id: weight-norm
  match: ['sigabrt', 'sigsegv', 'segmentation fault', 'core dumped', 'free\(\): ', 'malloc\(\): ', 'corrupted ', 'double free']
  also: ['weight.norm']
  torch: [1.12.0, 1.12.1]
  cause: known_bug
  level: strong
  summary: On torch 1.12.0 the backward pass of weight_norm corrupts the heap on the CPU.
  experiment: {cures: [{torch: 1.12.1}]}
  source: https://github.com/pytorch/pytorch/issues/80569
  case: weight-norm
- id: gtx16-half
  match: ['\bnan\b', 'black (?:image|output)', 'green (?:image|screen)']
  also: ['gtx ?16[56]0']
  half: true
  cause: known_bug
  level: plausible
  summary: fp16 convolutions are reported to give NaN on GTX 16 cards with CUDA 11.1 builds.
  remedy: Run in fp32, or try a build with another cuDNN.
  source: https://github.com/pytorch/pytorch/issues/58123
  case: conv
- id: cufft-on-ada
  match: ['cufft_internal_error']
  cuda: ['11.0', '11.8']
  arch: sm_89
  cause: known_bug
  level: strong
  summary: The cuFFT of CUDA 11.7 fails on Ada GPUs, although torch's own sm_86 code runs there.
  blames: [cuda]
  remedy: Install a build for CUDA 11.8 or later.
  source: https://github.com/pytorch/pytorch/issues/88038
- id: batch-norm-limit
  match: ['cudnn_status_not_supported']
  also: ['batch_?norm']
  torch: [~, 0.3.0]
  cause: known_bug
  level: likely
  summary: cuDNN's batch norm refused batches above 131,070 in early releases of torch.
  remedy: Use a smaller batch, or turn cuDNN off for this layer.
  source: https://github.com/pytorch/pytorch/issues/2917
  case: conv
- id: integer-division
  match: ['integer division of tensors using div or / is no longer supported']
  cause: known_bug
  level: strong
  summary: torch 1.6 refuses / between integer tensors; 1.5 truncates, and 1.7 gives a float.
  remedy: Write // or torch.true_divide, whichever is meant.
  experiment: {fault: {torch: 1.6.0}, cures: [{torch: 1.5.1}]}
  case: integer-division
- id: floor-divide
  match: ['floor.divide', '__floordiv__ is deprecated']
  torch: [~, 1.13.0]
  cause: known_bug
  level: plausible
  warning: true
  summary: Before torch 1.13, floor_divide rounds toward zero.
  remedy: Use torch.div with rounding_mode="floor" (torch 1.8 and later).
  case: floor-divide
- id: weights-only
  match: ['weights only load failed', 'weightsunpickler error']
  cause: known_bug
  level: strong
  torch: [2.6.0.dev0, ~]
  any_torch: true
  summary: From torch 2.6, torch.load refuses pickled objects by default. The change is deliberate.
  remedy: >-
    For a file that you trust, pass weights_only=False to torch.load. Where a package makes the
    call, update it, or set TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD=1.
  case: load-pickled-module
  experiment: {fault: {torch: 2.6.0}, cures: [{torch: 2.5.1}]}
- id: weights-only-asked-for
  match: ['weights only load failed', 'weightsunpickler error']
  torch: [~, 2.6.0.dev0]
  cause: not_environment
  level: likely
  summary: The code passes weights_only=True to torch.load, and the file holds more, or is damaged.
  remedy: Download the file again. If you trust it, pass weights_only=False.
- id: attention-without-bf16
  match: ['cutlassf: no kernel found to launch']
  torch: [2.1.0, 2.2.1]
  any_torch: true
  cause: known_bug
  level: likely
  summary: This torch chooses an attention kernel that has no bf16 version for GPUs before Ampere.
  remedy: Use float16, or call torch.backends.cuda.enable_mem_efficient_sdp(False).
  releases: [{torch: '2.2'}]
  source: https://github.com/Kaggle/docker-python/pull/1388
- id: cudnn-attention-default
  match: ['cudnn frontend error: .{0,40}no (?:valid )?execution plans']
  torch: [2.5.0, 2.5.1]
  any_torch: true
  cause: known_bug
  level: likely
  summary: torch 2.5.0 prefers cuDNN's attention, which fails for some inputs.
  remedy: Call torch.backends.cuda.enable_cudnn_sdp(False).
  releases: [{torch: 2.5.1}]
- id: scheduler-verbose
  match: ['(?:plateau|lr|lrscheduler|restarts)\.__init__\(\) got an unexpected keyword argument .verbose']
  cause: known_bug
  level: strong
  summary: From torch 2.7, learning-rate schedulers take no `verbose`. The change is deliberate.
  remedy: Leave the argument out.
  experiment:
    script: |-
      import torch

      optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
      torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, verbose=True)
    fault: {torch: 2.7.1}
    cures: [{torch: 2.6.0}]
- id: user-without-name
  match: ['getpwuid\(\): uid not found']
  cause: known_bug
  level: likely
  summary: >-
    torch names its cache after the user, and this user id has no name, as is usual in containers.
  remedy: Set USER to any name, or TORCHINDUCTOR_CACHE_DIR to a folder.
- id: no-nccl
  match: ['distributed package doesn.t have nccl built in']
  cause: known_bug
  level: plausible
  summary: torch has NCCL only in its GPU builds for Linux.
  remedy: Use the backend "gloo" or a single process. On Linux, install a CUDA build.
- id: ranks-cannot-connect
  match:
    - 'socket(?:start|poll)connect: connect (?:to [^ ]+ failed|returned)'
    - 'bootstrap ?: no socket interface found'
    - 'net/socket ?: no (?:usable listening )?interface found'
    - 'gloo connectfullmesh failed'
  summary: The processes cannot reach each other over the network interface that was chosen.
  remedy: >-
    Name an interface that joins the machines (`ip addr` lists them) in NCCL_SOCKET_IFNAME and
    GLOO_SOCKET_IFNAME, and check the firewall between them.
- id: no-hipblaslt
  match: ['error: attempting to use hipblaslt on an? unsupported architecture']
  cause: known_bug
  level: strong
  summary: This ROCm build chooses hipBLASLt on a GPU that it does not support.
  remedy: Set TORCH_BLAS_PREFER_HIPBLASLT=0, or use a later torch.
- id: no-libuv
  match: ['use_libuv was requested but pytorch was buil']
  cause: known_bug
  level: strong
  summary: From torch 2.4, distributed runs ask for libuv, which some builds for Windows lack.
  remedy: Set USE_LIBUV=0, or add ?use_libuv=0 to the init_method.
- id: no-peer-access
  match: ['series doesn.t support faster communication broadband via p2p']
  cause: known_bug
  level: strong
  summary: accelerate refuses NCCL's peer-to-peer transfers on GeForce cards that lack them.
  remedy: Set NCCL_P2P_DISABLE=1 and NCCL_IB_DISABLE=1, or start with `accelerate launch`.
- id: not-on-mps
  match: ['not currently implemented for the mps device']
  cause: known_bug
  level: strong
  summary: This torch lacks the operator on Apple's GPUs.
  remedy: Set PYTORCH_ENABLE_MPS_FALLBACK=1, or try a later torch.
- id: build-isolation
  match: ['no module named .torch[''"]']
  also: ['pip-build-env', 'requirements to build wheel', 'build_meta', 'build backend returned', 'preparing metadata', 'pip install (?:flash.attn|torch.(?:scatter|sparse|cluster))']
  cause: known_bug
  level: strong
  summary: The package imports torch to build itself, and is built in an environment of its own.
  remedy: Install torch first, then the package with --no-build-isolation.

# ---- The program's own mistakes
- id: bad-index
  match:
    - 'device-side assert triggered'
    - 'assertion .{0,120}?(?:srcindex|n_classes|index out of bounds|input_val|idx_dim|target_val)'
    - 'index out of range in self'
    - 'target -?\d+ is out of bounds'
  cause: not_environment
  level: strong
  summary: A kernel was given an index, label or value out of range.
  remedy: >-
    Run on the CPU, or with CUDA_LAUNCH_BLOCKING=1, to find the line; check labels and token ids.
- id: forked-after-cuda
  match: ['cannot re-initialize cuda in forked subprocess']
  cause: not_environment
  level: likely
  summary: The program used CUDA and then forked, and a forked process cannot use it again.
  remedy: >-
    Start workers with the method "spawn" (for vLLM, set VLLM_WORKER_MULTIPROC_METHOD=spawn), or
    make no CUDA call before they start.
- id: no-main-guard
  match: ['attempt has been made to start a new process before the current', 'freeze_support\(\)" line can be omitted']
  cause: not_environment
  level: strong
  summary: Each new worker imports the main script, which then starts workers again.
  remedy: Put the script's work under `if __name__ == "__main__":`, or set num_workers=0.
- id: not-for-spawned-workers
  match: ['t pickle local object', 't get local object', 't pickle <function <lambda>', 't get attribute .\w+. on <module .__(?:mp_)?main__']
  also: ['spawn', 'w\.start\(\)', 'dataloader', 'forkserver']
  unless: ['serialization\.py']
  cause: not_environment
  level: likely
  summary: A worker that is not forked gets its data by pickle, and cannot find this function or class.
  remedy: Define it at the top level of a module that can be imported, or set num_workers=0.
- id: no-such-gpu
  match: ['invalid device ordinal(?<!error 101: invalid device ordinal)', 'duplicate gpu detected']
  cause: not_environment
  level: likely
  summary: The program asks for more GPUs than this process sees, or for one by a wrong number.
  remedy: >-
    Lower --nproc_per_node to the number of GPUs. Those that CUDA_VISIBLE_DEVICES leaves are numbered
    from 0.
- id: port-in-use
  match: ['address already in use', 'eaddrinuse']
  also: ['tcpstore', 'c10d', 'init_process_group', 'server socket has failed']
  cause: not_environment
  level: likely
  summary: Another process, often one left from an earlier run, holds the port where the ranks meet.
  remedy: End that process, or choose another port with --master_port or MASTER_PORT.
- id: kernel-too-large
  match: ['out of resource: shared memory']
  cause: not_environment
  level: likely
  summary: A triton kernel asks for more on-chip memory than this GPU has. It is not /dev/shm.
  remedy: Use smaller blocks or fewer stages in that kernel, or another implementation.
- id: bad-tensors
  match:
    - 'size mismatch(?: for|, m1)'
    - 'shapes cannot be multiplied'
    - 'must match the size of tensor'
    - 'sizes of tensors must match'
    - 'is invalid for input of size'
    - 'expected input.{0,60}? to have \d+ channels'
    - 'expected (?:object of )?scalar type'
    - 'expected all tensors to be on the same device'
    - 'and weight type \(.{0,40}?\) should be the same'
    - 'must have the same dtype'
    - 'weight tensor should be defined either for all'
    - 'modified by an inplace operation'
    - 't convert cuda(?::\d+)? (?:device type )?tensor to numpy'
    - 'stack expects each tensor to be equal size'
    - 'dimension out of range \(expected'
    - 'backward through the graph a second time'
    - 'does not require grad and does not have a grad_fn'
    - 'in loading state_dict for'
    - 'expected more than 1 value per channel'
  cause: not_environment
  level: likely
  summary: The program passes tensors whose shape, type, device or state does not fit.
