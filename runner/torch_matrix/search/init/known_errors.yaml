# Errors that other releases are known not to have. Names that a release added or removed are in
# diagnosis/packages.yaml. `needs` is a requirement on a package, on torch or on Python.

- {match: 'Descriptors cannot (not )?be created directly', needs: 'protobuf<3.21'}
- {match: "cannot import name 'PILLOW_VERSION'", needs: 'pillow<7'}
- {match: "load\\(\\) missing 1 required positional argument: 'Loader'", needs: 'pyyaml<6'}
- {match: "'distutils' has no attribute 'version'", needs: 'setuptools<59.6'}
- {match: "No module named 'pkg_resources'", needs: 'setuptools<70'}
- {match: 'sndfile library not found|cannot load library .libsndfile', needs: 'soundfile>=0.11'}
- {match: 'Numpy is not available|compiled using NumPy 1\.x', needs: 'numpy<2'}
- {match: "module 'numpy' has no attribute '(bool|long)'|inhomogeneous shape", needs: 'numpy<1.24'}
- {match: '(mel|pad_center|stft|resample)\(\) takes \d positional argument', needs: 'librosa<0.10'}
- {match: 'TensorBoard logging requires|requires tensorboard', needs: 'tensorboard>=1.15'}

- {match: 'Weights only load failed', needs: 'torch<2.6'}
- {match: 'unrecognized arguments: --local-rank', needs: 'torch<2'}
- {match: 'Integer division of tensors using div', needs: 'torch<1.6'}
- {match: 'Legacy autograd function with non-static forward', needs: 'torch<1.5'}
- {match: 'modified by an inplace operation', needs: 'torch<1.5'}
- {match: "view size is not compatible with input tensor's size", needs: 'torch<1.7'}

- {match: "No module named '(distutils|imp)'", needs: 'python<3.12'}
- {match: "'collections' has no attribute '[A-Z]|import name '[A-Z]\\w+' from 'collections'", needs: 'python<3.10'}
- {match: '\basync ?=.*\n.*SyntaxError', needs: 'python<3.7'}
- {match: 'future feature annotations is not defined', needs: 'python>=3.7'}
- {match: ":=.*\\n.*SyntaxError|import name '(Literal|Protocol|TypedDict|Final)' from 'typing'", needs: 'python>=3.8'}
- {match: "'type' object is not subscriptable", needs: 'python>=3.9'}
- {match: "unsupported operand type\\(s\\) for \\|: 'type'", needs: 'python>=3.10'}
