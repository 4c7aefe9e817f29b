# Changes whose edit is mechanical, or for which there is advice. rules.py describes the keys.
# Of several rules that fit, the first that a run confirms is taken. NumPy's names are ruff's.

# ---- Results that change in silence
- &division
  find: /
  silent: true
  error: Integer division of tensors
  since: '1.7'
  says: '`/` on integers gives floats'
  only_integers: true
  to: 'torch.div({left}, {right}, rounding_mode="trunc")'
- {<<: *division, to: '({left} // {right})'}
- &division_in_place
  <<: *division
  find: /=
  error: Integer division of tensors|result type Float can't be cast to the desired output type
  to: '{left}.div_({right}, rounding_mode="trunc")'
- {<<: *division_in_place, find: [torch.div, .div, .div_], to: '', add: 'rounding_mode="trunc"'}
- &floor
  find: //
  silent: true
  since: '1.13'
  says: '`//` rounds a negative quotient down, not towards zero'
  to: 'torch.div({left}, {right}, rounding_mode="trunc")'
- {<<: *floor, find: torch.floor_divide, takes: 'left, right'}
- find: torch.full
  silent: true
  error: Providing a bool or integral fill value
  since: '1.7'
  says: torch.full takes its dtype from the value
  add: dtype=torch.float
- find: [torch.nn.functional.grid_sample, torch.nn.functional.affine_grid]
  silent: true
  since: '1.3'
  says: align_corners is False by default
  add: align_corners=True
- find: torch.nn.functional.interpolate
  silent: true
  since: '1.6'
  says: interpolate uses a fractional scale_factor as it is, and not the ratio of the two sizes
  add: recompute_scale_factor=True
- &circular
  find: [torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d]
  silent: true
  since: '1.5'
  says: circular padding goes on each side, and is no longer split between the two
  value: [padding, '{value} // 2']
- {<<: *circular, value: [padding, 'tuple(size // 2 for size in {value})']}
- find: .zero_grad
  silent: true
  since: '2.0'
  says: zero_grad sets gradients to None
  add: set_to_none=False

# ---- Calls that are refused
- find: .view
  error: view size is not compatible
  says: view of a tensor that is not contiguous
  rename: reshape
- find: [.masked_fill, .masked_fill_, .masked_scatter, .masked_scatter_]
  error: (?i)only supports? boolean masks|expected mask dtype|expected BoolTensor
  says: a mask must be boolean
  takes: mask, value
  to: '{function}({mask}.bool(), {value})'
- find: .masked_select
  error: (?i)only supports? boolean masks|expected mask dtype|expected BoolTensor
  says: a mask must be boolean
  takes: mask
  to: '{function}({mask}.bool())'
- find: torch.where
  error: expected condition to be a boolean
  says: a condition must be boolean
  takes: condition, x, y
  to: '{function}({condition}.bool(), {x}, {y})'
- find: '*'
  error: Using a target size .* different to the input size
  since: '1.7'
  says: the target of a binary cross entropy must have the input's shape
  takes: input, target
  to: '{function}({input}, {target}.view_as({input}))'
- find: '*'
  error: Found dtype \w+ but expected
  says: the target of a loss must have the input's dtype
  takes: input, target
  to: '{function}({input}, {target}.to({input}.dtype))'
- &conv1d
  find: torch.nn.Conv1d
  error: Expected 2D \(unbatched\) or 3D \(batched\) input to conv
  says: a convolution's kernel has more dimensions than its name says
  rename: Conv2d
- {<<: *conv1d, find: torch.nn.ConvTranspose1d, rename: ConvTranspose2d}
- {<<: *conv1d, find: torch.nn.functional.conv1d, rename: conv2d}
- {<<: *conv1d, find: torch.nn.functional.conv_transpose1d, rename: conv_transpose2d}
- &conv2d
  <<: *conv1d
  find: torch.nn.Conv2d
  error: Expected 3D \(unbatched\) or 4D \(batched\) input to conv
  rename: Conv3d
- {<<: *conv2d, find: torch.nn.functional.conv2d, rename: conv3d}
- find: torch.stft
  error: requires the return_complex parameter
  since: '2.0'
  says: stft returns complex numbers
  add: return_complex=True
  to: 'torch.view_as_real({call})'
- find: [torch.optim.lr_scheduler.*]
  error: unexpected keyword argument 'verbose'
  since: '2.7'
  says: schedulers have no `verbose`
  drop: verbose
- find: [torchvision.utils.make_grid, torchvision.utils.save_image]
  error: unexpected keyword argument 'range'
  says: '`range` is now `value_range`'
  keyword: [range, value_range]
- find: .next
  error: Iter' object has no attribute 'next'
  since: '1.13'
  says: a DataLoader's iterator has no `next`
  takes: ''
  to: 'next({self})'
- find: .add_argument
  error: 'unrecognized arguments: --local-rank'
  since: '2.0'
  says: torch.distributed.launch passes --local-rank
  first: '--local_rank'
  insert: '"--local-rank"'
- find: .drop
  error: DataFrame.drop\(\) takes from 1 to 2 positional arguments
  since: pandas 2.0
  says: drop takes its axis only by name
  takes: labels, axis
  to: '{function}({labels}, axis={axis})'
- find: .apply
  error: after \* must be an iterable, not (int|bool)
  since: pandas 3.0
  says: the second argument of a Series' apply is no longer convert_dtype
  takes: func, convert_dtype
  to: '{function}({func})'
- find: random.sample
  error: Population must be a sequence
  since: Python 3.11
  says: random.sample takes no set
  takes: population, k
  to: '{function}(tuple({population}), {k})'

# ---- Edits that lower safety. They are made only in a copy, to see what lies beyond.
- find: torch.load
  error: Weights only load failed|Cannot use ``weights_only=True``
  since: '2.6'
  says: torch.load refuses a file that holds more than weights
  add: weights_only=False
  unsafe: only if you trust the file
- find: numpy.load
  error: when allow_pickle=False
  since: NumPy 1.16.3
  says: numpy.load refuses pickled objects
  add: allow_pickle=True
  unsafe: only if you trust the file
- find: yaml.load
  error: "missing 1 required positional argument: 'Loader'"
  since: PyYAML 6.0
  says: yaml.load needs a Loader
  rename: safe_load

# ---- Advice alone
- error: modified by an inplace operation
  says: backward needs a tensor that was changed in place
  advice: >-
    if that is a weight, call backward before the optimizer's step, which 1.5 began to check.
    Then upgrade again, since only the first such backward is listed
- error: Legacy autograd function
  since: '1.5'
  says: an autograd Function must have static methods
  advice: make forward and backward static, and call it with `apply`

# ---- Removed functions
- &rfft
  find: torch.rfft
  since: '1.8'
  takes: input, signal_ndim, normalized=False, onesided=True
  spell:
    signal_ndim: {'2': ', dim=(-2, -1)', '3': ', dim=(-3, -2, -1)'}
    normalized: &norm {'False': '', 'True': ', norm="ortho"'}
    onesided: {'True': rfft, 'False': fft}
  to: 'torch.view_as_real(torch.fft.{onesided}n({input}{signal_ndim}{normalized}))'
- <<: *rfft
  spell: {signal_ndim: {'1': ''}, normalized: *norm, onesided: {'True': rfft, 'False': fft}}
  to: 'torch.view_as_real(torch.fft.{onesided}({input}{signal_ndim}{normalized}))'
- &irfft
  find: torch.irfft
  since: '1.8'
  takes: input, signal_ndim, normalized=False, onesided=True, signal_sizes=None
  spell:
    signal_ndim: &axes {'1': '(-1,)', '2': '(-2, -1)', '3': '(-3, -2, -1)'}
    normalized: *norm
    onesided: {'True': ''}
  to: 'torch.fft.irfftn(torch.view_as_complex({input}.contiguous()), {signal_sizes}, {signal_ndim}{normalized})'
- <<: *irfft
  spell: {signal_ndim: *axes, normalized: *norm, onesided: {'False': ''}}
  to: 'torch.fft.irfftn(torch.view_as_complex({input}.contiguous()), {input}.shape[:-1][{signal_ndim}[0]:], {signal_ndim}{normalized})'
- <<: *irfft
  spell: {signal_ndim: *axes, normalized: *norm, onesided: {'False': ''}}
  to: 'torch.fft.ifftn(torch.view_as_complex({input}.contiguous()), dim={signal_ndim}{normalized}).real'
# For a spectrum that is not symmetric, irfft gave the values of one half and the gradient of both.
- <<: *irfft
  spell:
    signal_ndim: {'1': 'z.shape[-1:]', '2': 'z.shape[-2:]', '3': 'z.shape[-3:]'}
    normalized: *norm
    onesided: {'False': ''}
  to: >-
    (lambda z: torch.fft.irfftn(z.detach(), {signal_ndim}{normalized})
    + torch.fft.ifftn(z - z.detach(), {signal_ndim}{normalized}).real)(torch.view_as_complex({input}.contiguous()))
- &fft
  find: torch.fft
  error: "'module' object is not callable"
  since: '1.8'
  takes: input, signal_ndim, normalized=False
  spell: {signal_ndim: *axes, normalized: *norm}
  to: 'torch.view_as_real(torch.fft.fftn(torch.view_as_complex({input}.contiguous()), dim={signal_ndim}{normalized}))'
- <<: *fft
  find: torch.ifft
  error: ''
  to: 'torch.view_as_real(torch.fft.ifftn(torch.view_as_complex({input}.contiguous()), dim={signal_ndim}{normalized}))'
- find: torch.symeig
  error: &stub deprecated since version 1.9 and is now removed
  since: '2.0'
  takes: input, eigenvectors=False, upper=True
  spell: {upper: {'True': '"U"', 'False': '"L"'}}
  to: 'torch.linalg.eigh({input}, UPLO={upper})'
- find: torch.solve
  error: *stub
  since: '1.13'
  takes: input, A
  to: '(torch.linalg.solve({A}, {input}), torch.linalg.lu_factor({A})[0])'
- {find: torch.matrix_rank, error: *stub, since: '1.13', takes: input, to: 'torch.linalg.matrix_rank({input})'}
- {find: torch.eig, error: *stub, since: '1.13', advice: 'use torch.linalg.eig, whose results are complex'}
- {find: torch.lstsq, error: *stub, since: '1.13', advice: 'use torch.linalg.lstsq, whose arguments are in the other order'}

# ---- Names that moved
- {find: torch._six.container_abcs, since: '1.9', moved: collections.abc}
- {find: torch._six.int_classes, since: '1.9', moved: int}
- {find: torch._six.string_classes, since: '2.0', moved: '(str, bytes)'}
- {find: torch._six.inf, since: '2.0', moved: math.inf}
- {find: torch._six.nan, since: '2.0', moved: math.nan}
- {find: [torch._six.PY3, torch._six.PY37], moved: 'True'}
- {find: torch._utils._accumulate, since: '2.3', moved: itertools.accumulate}
- {find: torchvision.models.utils.load_state_dict_from_url, moved: torch.hub.load_state_dict_from_url}
- {find: torchvision.transforms.functional_tensor, moved: torchvision.transforms.functional}
- {find: torchvision.transforms.Scale, since: torchvision 0.12, moved: torchvision.transforms.Resize}
- {find: torchvision.transforms.RandomSizedCrop, since: torchvision 0.12, moved: torchvision.transforms.RandomResizedCrop}
- {find: PIL.Image.ANTIALIAS, moved: PIL.Image.LANCZOS}
- {find: PIL.Image.LINEAR, moved: PIL.Image.BILINEAR}
- {find: PIL.Image.CUBIC, moved: PIL.Image.BICUBIC}
- {find: scipy.sparse.linalg.eigen.arpack, moved: scipy.sparse.linalg}
- {find: scipy.misc.logsumexp, moved: scipy.special.logsumexp}
- {find: scipy.misc.comb, moved: scipy.special.comb}
- {find: time.clock, since: Python 3.8, moved: time.process_time}
- {find: fractions.gcd, since: Python 3.9, moved: math.gcd}
- {find: inspect.getargspec, since: Python 3.11, moved: inspect.getfullargspec}
- find: [collections.Callable, collections.Hashable, collections.Iterable, collections.Iterator,
         collections.Mapping, collections.MutableMapping, collections.MutableSequence,
         collections.MutableSet, collections.Sequence, collections.Set, collections.Sized]
  since: Python 3.10
  moved: collections.abc.*
