# What error messages mean. docs/development.md describes the keys.
# Patterns are regular expressions over lower-case text in which white space is one blank and
# backticks and asterisks are gone. Start each with plain words: that keeps the search quick.

# ---- The build has no code for the GPU
- id: no-kernel-image
  match: ['no kernel image', 'cudaerrornokernelimage', 'cuda_error_no_binary_for_gpu']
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
  cause: arch_unsupported
  level: certain
  warning: true
  summary: torch itself warns that it was not built for this GPU.
  case: b-first-kernel
- id: compiler-lacks-arch
  match:
    - 'invalid value for --gpu-architecture'
    - 'unsupported gpu architecture .?(?:compute|sm)_'
    - 'unknown cuda arch \('
    - 'sm_\d+a?.? is not (?:defined for option|a recognized processor)'
    - 'cudnn_status_(?:not_supported_)?arch_mismatch'
    - 'cublas_status_arch_mismatch'
    - 'is not yet supported in this version of the container'
    - 'gpu, which is not supported by this container'
    - 'which is too old to be supported by the triton'
    - 'only supports ampere gpus or newer'
    - 'only supported on gpus with compute capability'
    - 'requires \.target sm_\d+ or higher'
  cause: arch_unsupported
  level: strong
  summary: A compiler or library in use does not support this GPU's architecture.
  case: b-first-kernel
- id: cuda-9-on-turing
  match: ['cudnn_status_(?:execution_failed|success|mapping_error)', 'cublas runtime error', 'error=11 ?: invalid argument']
  cuda: [~, '9.2']
  arch: sm_75
  cause: arch_unsupported
  level: likely
  summary: The cuDNN and cuBLAS of CUDA 9.0 and 9.1 predate Turing GPUs and fail on them.
  remedy: Install a build for CUDA 10 or later.
  source: https://github.com/facebookresearch/maskrcnn-benchmark/issues/688
  case: conv
- id: invalid-device-function
  match: ['invalid device function']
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
    - 'ptx was compiled with an unsupported toolchain'
  cause: driver_too_old
  level: certain
  warning: true
  symptom: no_gpu
  summary: The NVIDIA driver is older than this build's CUDA needs.
  case: health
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

# ---- The GPU is out of reach
- id: no-driver
  match:
    - 'found no nvidia driver'
    - 'nvidia driver was not detected'
    - 'no cuda gpus are available'
    - 'no cuda-capable device is detected'
    - 'cudaerrornodevice'
    - 't communicate with the nvidia driver'
    - 'failed to initialize nvml: (?:unknown|gpu access|insufficient)'
    - 'cuda unknown error - this may be due'
    - 'cuda driver initialization failed'
    - 'system not yet initialized'
    - 'busy or unavailable'
    - 'no nvidia devices found'
    - 'no supported gpu\(s\) detected'
  cause: no_gpu_access
  level: likely
  warning: true
  symptom: no_gpu
  summary: The process cannot reach an NVIDIA driver or a GPU.
  case: health
- id: no-container-toolkit
  match:
    - 'could not select device driver'
    - 'unknown (?:or invalid )?runtime (?:specified|name:) nvidia'
    - 'nvidia-container-cli: (?:initialization|device|detection) error'
    - 'unresolvable cdi devices'
    - 'importerror: libcuda\.so[.\d]*: cannot open'
    - 'oserror: libcuda\.so[.\d]*: cannot open'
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
    - 'invalid cuda .?(?:--)?device'
    - 'cuda unavailable'
    - 'torch is not able to use gpu'
    - 'attempting to deserialize object on (?:a )?cuda device'
    - 'processgroupnccl is only supported with gpus'
    - 'no supported gpu backend found'
    - 'but your machine only has: \[\]'
    - 'cuda (?:is )?not (?:available|detected|found)(?!\. disabling)'
    - 'no gpus? (?:is |was |were )?(?:found|detected|available)'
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
    - 'cudnn_status_sublibrary_loading_failed'
  cause: library_mismatch
  level: certain
  summary: torch loaded another cuDNN than the one it was built with.
  case: conv
- id: cuda-library-symbol
  match:
    - 'lib(?:cudnn|cublas|cusparse|cusolver|cufft|curand|cupti|nccl|nvrtc|cudart)[\w.]*: ?(?:undefined symbol|symbol |version )'
    - 'undefined symbol: _{0,2}(?:nvjitlink|nccl|cublas|cudnn|cusparse|cupti|cuda[a-z])'
    - 'not defined in file lib(?:cu|nv)'
    - 'could not load (?:library|symbol) (?:lib)?(?:cudnn|cublas)'
    - 'could not locate (?:cudnn|zlibwapi|cublas)\w*\.dll'
    - 'unable to load any of \{libcudnn'
    - 'invalid handle\. cannot load symbol cu'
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
  remedy: Install the current Visual C++ Redistributable, and the latest patch of this torch release.
- id: extension-wants-other-cuda
  match: ['lib(?:cudart|cusparse|cublas|nvrtc)\.so[.\d]*: cannot open shared']
  also: ['import _c\b', 'mmcv', 'torch.(?:sparse|scatter|cluster|geometric)', 'torchaudio', 'flash.attn', 'vllm\._c']
  unless: ['from torch\._c import']
  cause: package_mismatch
  level: strong
  summary: An extension was built for another CUDA than the one that torch brings.
- id: cuda-library-missing
  match:
    - 'error: lib(?:cudnn|cublas|cusparse|cusolver|cufft|curand|cupti|nccl|nvrtc|cudart|nvjitlink|nvtoolsext|nvshmem)[\w.]*: cannot open shared'
    - 'libcu\w+\.so[.\d\[\]-]* not found in the system path'
    - 'library (?:lib)?cublas[\w.]* is not found'
    - 'failed to open (?:lib)?nvrtc-builtins'
  cause: library_mismatch
  level: likely
  summary: A CUDA library of the version that the build needs is not on the library path.
  case: health
- id: system-library
  match: ['version .?(?:glibc|glibcxx|cxxabi)_[\d.]+.? not found']
  cause: library_mismatch
  level: likely
  summary: The system's C or C++ library is older than a binary needs.
  remedy: Use a newer base system, or a build made for this one.
- id: nvcc-mismatch
  match:
    - 'detected cuda version \([\d.]+\) mismatches'
    - 'cuda extensions are being compiled with a version of cuda that does not match'
    - 'does not match the version torch was compiled with'
  cause: library_mismatch
  level: strong
  summary: An extension is being compiled by an nvcc that does not fit torch's CUDA.
  remedy: Point CUDA_HOME at a toolkit of torch's CUDA version, or install the torch build for your nvcc.

# ---- Memory
- id: gpu-memory
  match:
    - 'cuda (?:error: |runtime error \(2\) ?: )?out of memory'
    - 'outofmemoryerror'
    - 'out of memory\. tried to allocate'
    - 'cudaerrormemoryallocation'
    - 'cuda_error_out_of_memory'
    - 'cuda failure (?:2 )?.out of memory'
    - 'allocation on device \d+ would exceed'
    - 'no available memory for the cache blocks'
    - 'backend out of memory'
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
- id: host-memory
  match:
    - 'defaultcpuallocator: (?:can.t allocate|not enough) memory'
    - 'is killed by signal: killed'
    - 'paging file is too small'
    - 'winerror 1455'
    - 'errno 12\] cannot allocate memory'
    - 'oom.?kill(?:ed|er| event)(?!"?: false)'
    - 'out of memory: kill'
    - 'memoryerror: (?:unable to allocate|std::bad_alloc)'
  cause: out_of_memory
  level: likely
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
  match: ['dataloader worker \(pid.{0,60}?exited unexpectedly', 'bus error', 'sigbus']
  unless: ['freeze_support', 'killed by signal: (?:killed|segm|abort)']
  symptom: worker
  summary: A process died without a reason. Shared memory, main memory and a crash all look like this.
  case: small-shm

# ---- Packages that do not fit torch
- id: companion-mismatch
  match:
    - 'operator torchvision::\w+ does not exist'
    - 'no such operator (?:torchvision|torchaudio|xformers)::'
    - 'were compiled with different cuda (?:major )?versions'
    - 't load custom c\+\+ ops'
    - 'could not run .torchvision::\w+. with arguments from the .cuda. backend'
    - 'partially initialized module .torchvision. has no attribute .extension'
    - 'mmcv==[\w.]+ is used but incompatible'
  cause: package_mismatch
  level: certain
  summary: A companion package, such as torchvision, does not belong to the installed torch.
- id: functional-tensor
  match: ['no module named .torchvision\.transforms\.functional_tensor']
  cause: package_mismatch
  level: certain
  summary: The code imports a module that torchvision dropped in 0.17.
  remedy: Update the package that imports it, or import from torchvision.transforms.functional.
- id: extension-symbol
  match:
    - 'undefined symbol: _z\w{0,12}?(?:3c10|2at|5torch|6caffe2)'
    - 'undefined symbol: (?:thp|thc|aoti_torch|torch_)'
    - 'symbol not found: __z\w{0,12}?(?:3c10|2at|5torch)'
    - 'libtorch_cuda_(?:cu|cpp)\.so: cannot open'
    - 'dll load failed while importing (?:_ext|_c|flash_attn\w*):'
  cause: package_mismatch
  level: strong
  summary: A compiled extension was built against another torch.
  remedy: Reinstall or rebuild the extension for the installed torch, without cached wheels.
- id: extension-without-kernels
  match:
    - 'implementation for device cuda:\d+ not found'
    - 'no module named .mmcv\._ext'
    - 'error: (?:\w+ (?:is )?)?not compiled with gpu support'
  cause: package_mismatch
  level: likely
  summary: An extension was installed without the compiled GPU code for this torch.
  remedy: Install its build for this torch and CUDA, or rebuild it where nvcc is found.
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
  cause: package_mismatch
  level: likely
  warning: true
  summary: A package says that it was made for another torch.
- id: image-extension
  match: ['failed to load image python extension']
  cause: package_mismatch
  level: possible
  warning: true
  summary: torchvision could not load its image extension. That is harmless unless it decodes images.
- id: numpy-2
  match:
    - 'compiled using numpy 1\.x cannot be run in'
    - 'runtimeerror: numpy is not available'
    - '_array_api not found'
    - 'module compiled against api version'
    - 'numpy\.dtype size changed'
  cause: package_mismatch
  level: strong
  warning: true
  summary: torch, or another compiled package, does not fit the installed NumPy.
  remedy: Install "numpy<2" beside torch before 2.3, or move to torch 2.3 or later.
  source: https://github.com/pytorch/pytorch/issues/132179
  case: numpy2
- id: mkl-2024
  match: ['undefined symbol: ijit_']
  cause: package_mismatch
  level: certain
  summary: Conda builds of torch up to 2.4 need a symbol that MKL dropped in 2024.1.
  remedy: Install "mkl<2024.1".
  source: https://github.com/pytorch/pytorch/issues/123097
  case: health
- id: torch-lacks-api
  match: &missing_name
    - 'module .torch(?:\.[\w.]+)?. has no attribute'
    - 'no module named .torch\.\w'
    - 'cannot import name .\w+. from .torch(?:vision)?[.''"]'
  cause: package_mismatch
  level: possible
  summary: The code uses a name that this torch lacks, so it may have been written for another release.
  remedy: Install the torch release that the code asks for.
- id: package-wants-other-torch
  match: *missing_name
  also: ['-packages[/\\](?!torch[/\\])(?:(?! file ).){0,300}(?:attribute|import|modulenotfound)error: [^:]{0,60}torch', 'from torchvision import.{0,200}?module .torch[.''"]', 'import torchvision.{0,200}?module .torch[.''"]']
  cause: package_mismatch
  level: likely
  summary: An installed package uses a name that this torch lacks.
  remedy: Install a version of that package made for this torch, or the torch that it asks for.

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
  remedy: Call .contiguous() after the permute, or use torch 1.5 or later.
  source: https://github.com/pytorch/pytorch/issues/32395
  case: c-permuted-conv
- id: rnn-autocast
  match: ['cudnn_status_bad_param']
  also: ['(?:lstm|gru|rnn).{0,2000}?(?:autocast|mixed.precision|\bamp\b)', '(?:autocast|mixed.precision|\bamp\b).{0,2000}?(?:lstm|gru|rnn)']
  torch: [1.6.0a0, 1.7.0]
  any_torch: true
  cause: known_bug
  level: likely
  summary: Before torch 1.7.0, autocast gave cuDNN RNNs fp16 input beside fp32 weights.
  remedy: Use torch 1.7.0 or later (not a 1.7.0a0 snapshot), or cast the RNN's input with .float().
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
  remedy: Use torch 1.12.1.
  source: https://github.com/pytorch/pytorch/issues/80569
  case: weight-norm
- id: gtx16-half
  match: ['\bnan\b', 'black (?:image|output)', 'green (?:image|screen)']
  also: ['gtx ?16[56]0']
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
  summary: From torch 2.6, torch.load refuses pickled objects by default. The change is deliberate.
  remedy: Save a state_dict, or pass weights_only=False for a file that you trust.
  case: load-pickled-module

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
  remedy: Run on the CPU, or with CUDA_LAUNCH_BLOCKING=1, to find the line; check labels and token ids.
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
    - 'cannot re-initialize cuda in forked subprocess'
  cause: not_environment
  level: likely
  summary: The program passes tensors whose shape, type, device or state does not fit.
