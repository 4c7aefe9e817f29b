# The packages that a report is searched for. Only these are installed by an experiment.
# docs/development.md describes the keys. Which release fits which torch is in the catalogue.

torch:
  added:
    '1.6': [cuda.amp, optim.swa_utils]
    '1.7': [nn.SiLU, nn.functional.silu, maximum, minimum, clip, nanquantile]
    '1.8': [fx, nan_to_num, tile]
    '1.9': [inference_mode, nn.Mish, special]
    '1.10': [autocast, concat]
    '1.12': [amp, backends.mps, sparse_csc]
    '2.0': [func, _dynamo, set_default_device, compile, mps, nn.functional.scaled_dot_product_attention, optim.lr_scheduler.LRScheduler]
    '2.1': [compiler, float8_e4m3fn, float8_e5m2]
    '2.2': [float8_e4m3fnuz, float8_e5m2fnuz, utils._pytree.register_pytree_node, library.impl_abstract, distributed.device_mesh]
    '2.3': [uint1, uint2, uint4, uint16, uint32, uint64, xpu, get_default_device, amp.GradScaler, nn.attention, compiler.is_compiling, compiler.is_dynamo_compiling]
    '2.4': [OutOfMemoryError, library.custom_op, library.register_fake, nn.RMSNorm, rms_norm, nn.functional.rms_norm, amp.custom_fwd, amp.custom_bwd, library.register_autograd, amp.is_autocast_available, serialization.add_safe_globals, get_autocast_dtype]
    '2.5': [nn.attention.flex_attention, nn.Buffer, serialization.safe_globals, distributed.tensor.DTensor, distributed.tensor.Replicate, distributed.tensor.Shard, library.infer_schema]
    '2.6': [accelerator, int1, int2, int4, distributed.fsdp.fully_shard, distributed.fsdp.FSDPModule, distributed.fsdp.CPUOffloadPolicy, distributed.fsdp.MixedPrecisionPolicy, library.triton_op, library.wrap_triton, compiler.set_stance]
    '2.7': [float8_e8m0fnu, utils._pytree.register_constant]
    '2.8': [float4_e2m1fn_x2, fx.experimental.symbolic_shapes.guard_or_true]
    '2.10': [nn.functional.ScalingType, nn.functional.scaled_mm, nn.functional.grouped_mm]
  removed:
    '1.8': [rfft, irfft, ifft]
    '1.9': [_six.container_abcs, _six.int_classes, autograd.gradcheck.zero_gradients]
    '2.0': [_six, _six.string_classes, _six.inf]
    '2.4': [distributed.elastic.agent.server.api.log, distributed.elastic.agent.server.api._get_socket_with_port]
  instead: {ScalingType: 'Update torch. If torchao imports it, an older torchao or none will do too.'}

# ---- Compiled against one torch
torchvision:
  compiled: true
  imports: [pillow]
  added:
    '0.9': [transforms.InterpolationMode]
  removed:
    '0.9': [ops._new_empty_tensor, ops.misc._output_size]
    '0.11': [models.utils]
    '0.15': [models.resnet.model_urls, models.vgg.model_urls]
    '0.17': [transforms.functional_tensor]
    '0.26': [io.read_video, io.write_video, io.VideoReader]
  instead: {functional_tensor: Change that import to torchvision.transforms.functional.}
torchaudio:
  compiled: true
  imports: []
  removed:
    '2.9': [AudioMetaData, info, list_audio_backends, set_audio_backend, get_audio_backend, backend, io, sox_effects]
torchtext:
  compiled: true
  imports: [requests, tqdm]
  advice: torchtext ended with 0.18, which is built for torch 2.3.
torchcodec:
  compiled: true
  modules: [libtorchcodec]
  apt: [ffmpeg]
  script: from torchcodec.decoders import VideoDecoder
xformers:
  compiled: true
  imports: []
  script: |-
    from xformers import _cpp_lib

    if _cpp_lib._cpp_library_load_exception:
        raise _cpp_lib._cpp_library_load_exception
  advice: Take xformers from the same index as torch, so that their CUDA agrees too.
  for_gpu: Or uninstall xformers, and use torch's own attention.
flash-attn:
  compiled: true
  published: false
  modules: [flash_attn_2_cuda, flash_attn_cuda, flash_attn_3, flash-attention]
  advice: >-
    Take the wheel for this torch from flash-attention's releases, or build one:
    FLASH_ATTENTION_FORCE_BUILD=TRUE pip install --no-build-isolation --no-cache-dir --no-deps
    --force-reinstall flash-attn. With torch 2.6 or older, take 2.7.4.post1.
  for_gpu: Or use torch's own attention, as with attn_implementation="sdpa".
vllm:
  compiled: true
  imports: []
  script: |-
    # vLLM's library also needs an NVIDIA driver.
    from importlib.util import find_spec
    from pathlib import Path

    import torch

    torch.ops.load_library(next(Path(find_spec("vllm").origin).parent.glob("_C*.so")))
  for_gpu: vLLM's own images and later releases have code for more GPUs.
  advice: 'In a new environment, let vLLM choose its torch: uv pip install vllm --torch-backend=auto.'
bitsandbytes:
  compiled: true
  imports: [packaging]
  modules: [libbitsandbytes]
  for_gpu: '`pip install -U bitsandbytes` brings code for recent GPUs.'
torchao: {compiled: true}
torch-scatter: &pyg
  compiled: true
  published: false
  advice: >-
    Uninstall pyg-lib, torch-scatter, torch-sparse, torch-cluster and torch-spline-conv. If you need
    them, install them with --no-cache-dir -f https://data.pyg.org/whl/torch-TORCH+CUDA.html, for
    your torch and its CUDA. From 2.3, PyTorch Geometric runs without them.
torch-sparse: *pyg
torch-cluster: *pyg
torch-spline-conv: *pyg
pyg-lib: {<<: *pyg, modules: [libpyg]}
mmcv: {compiled: true, published: false, advice: 'Let `mim install mmcv` choose the wheel for this torch.'}
detectron2: {compiled: true, published: false}
apex: {compiled: true, published: false, modules: [amp_c, fused_layer_norm_cuda]}
transformer-engine: {compiled: true, published: false, modules: [transformer_engine_torch]}
mamba-ssm: {compiled: true, published: false, modules: [selective_scan_cuda]}
causal-conv1d: {compiled: true, published: false, modules: [causal_conv1d_cuda]}
flashinfer: {compiled: true, published: false}
sgl-kernel: {compiled: true, published: false, modules: [common_ops]}
exllamav2: {compiled: true, published: false, modules: [exllamav2_ext]}
dgl: {compiled: true, published: false, modules: [graphbolt]}
nunchaku: {compiled: true, published: false}
pytorch3d: {compiled: true, published: false}
sageattention: {compiled: true, published: false}

# ---- Others
triton:
  pinned_by_torch: true
  imports: []
  added:
    '3.0': [compiler.compiler.triton_key]
  removed:
    '3.0': [common]
    '3.2': [ops]
    '3.3': [compiler.compiler.AttrsDescriptor]
    '3.5': [compiler.compiler.triton_key]
  instead: {ops: 'Update the package that imports it; for bitsandbytes, to 0.45.1 or later.'}
transformers:
  script: |-
    from transformers import BertConfig, BertModel

    BertModel(BertConfig(num_hidden_layers=1))
  added:
    '4.36': [cache_utils]
    '4.42': [models.gemma2]
    '4.43': [EncoderDecoderCache, modeling_rope_utils, modeling_flash_attention_utils]
    '4.45': [Qwen2VLForConditionalGeneration, MllamaForConditionalGeneration]
    '4.49': [Qwen2_5_VLForConditionalGeneration]
    '4.50': [Gemma3ForConditionalGeneration]
    '4.51': [Qwen3ForCausalLM, models.qwen3]
    '4.52': [modeling_layers]
    '4.53': [masking_utils]
    '4.57': [Qwen3VLForConditionalGeneration]
  removed:
    '4.39': [top_k_top_p_filtering]
    '4.47': [modeling_utils.shard_checkpoint]
    '4.48': [models.llama.modeling_llama.LlamaFlashAttention2]
    '4.50': [AdamW, optimization.AdamW]
    '4.54': [utils.LossKwargs]
    '4.56': [modeling_utils.apply_chunking_to_forward]
    '5.0': [HybridCache, TRANSFORMERS_CACHE, AutoModelForVision2Seq, AutoModelWithLMHead, utils.FLAX_WEIGHTS_NAME, utils.is_torch_fx_available, utils.import_utils.is_torch_fx_available, pytorch_utils.find_pruneable_heads_and_indices]
    '5.1': [pytorch_utils.isin_mps_friendly]
  instead:
    AdamW: Use torch.optim.AdamW.
    apply_chunking_to_forward: Import it from transformers.pytorch_utils.
huggingface-hub:
  added:
    '0.23': [split_torch_state_dict_into_shards]
    '0.27': [DDUFEntry]
  removed:
    '0.26': [cached_download]
    '1.0': [HfFolder, Repository]
  instead: {cached_download: 'Update the package that imports it, or use hf_hub_download.'}
numpy:
  added:
    '1.25': [dtypes, exceptions]
  removed:
    '1.24': [float, int, object, str, complex]
    '2.0': [NaN, Inf, float_, unicode_, product, cumproduct, alltrue]
setuptools:
  modules: [pkg_resources]
  removed:
    '70': [packaging]
accelerate:
  added:
    '0.32': [utils.memory.clear_device_cache]
scipy:
  removed:
    '1.3': [misc.imread, misc.imsave, misc.imresize, misc.imrotate, misc.toimage, misc.bytescale, misc.comb, misc.logsumexp, ndimage.imread]
    '1.13': [signal.hann, signal.kaiser, linalg.triu]
pillow:
  modules: [pil]
  added:
    '9.1': [Image.Resampling]
  removed:
    '10.0': [Image.ANTIALIAS, Image.LINEAR, Image.CUBIC]
scikit-learn:
  modules: [sklearn]
  removed:
    '0.20': [cross_validation, grid_search]
    '0.23': [externals.joblib, externals.six, utils.linear_assignment_]
scikit-image:
  modules: [skimage]
  removed:
    '0.18': [measure.compare_ssim, measure.compare_psnr, measure.compare_mse]
    '0.19': [draw.circle, measure.marching_cubes_lewiner]
librosa:
  removed:
    '0.8': [output]
numba:
  removed:
    '0.49': [decorators]
tensorflow:
  removed:
    '2.0': [contrib, Session, placeholder, flags, app, gfile, logging, Summary, summary.FileWriter]
ctranslate2: {}
deepspeed: {}
diffusers: {}
peft: {}
pytorch-lightning: {}
sentence-transformers: {}
timm: {}
torch-geometric: {}
trl: {}
