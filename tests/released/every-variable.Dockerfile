# torch 1.7.1+cu102, Python 3.8
FROM debian:bookworm-slim AS interpreter
LABEL torch-matrix=1
COPY micromamba ca.pem /opt/tools/bin/
ENV PATH=$PATH:/opt/tools/bin:/opt/tools/uv/bin
ARG MAMBA_SSL_VERIFY=/opt/tools/bin/ca.pem
ARG MAMBA_ROOT_PREFIX=/tmp/mamba
RUN micromamba create -y -p /opt/tools/uv -c file:///absent/conda-forge uv && rm -r /tmp/mamba
RUN micromamba create -y -p /opt/env -c file:///absent/conda-forge python=3.8 pip \
 && rm -r /tmp/mamba
ENV PATH=/opt/env/bin:$PATH UV_PYTHON=/opt/env/bin/python LANG=C.UTF-8

FROM interpreter
ARG SSL_CERT_FILE=/opt/tools/bin/ca.pem
ARG UV_NO_CACHE=1
ARG UV_INDEX
RUN uv pip install torch==1.7.1 'numpy<2' 'setuptools<70' \
 && python -c 'import torch'
# torch 1.7.1+cu102, Python 3.8 on debian:bookworm-slim, interpreter "", label torch-matrix
# cuda 10.2, cudnn "", packages torchvision, any driver 99
# indexes [('UV_INDEX', '')], channels -c file:///absent/conda-forge
# recipe 3.8 () ('torch==1.7.1', 'numpy<2', 'setuptools<70') () False
# step torch==1.7.1 'numpy<2' 'setuptools<70' False, of which 1 after torch
# step torch==1.7.1 'numpy<2' 'setuptools<70' torchvision==0.8.2 False, of which 1 after torch
RUN uv pip install torch==1.7.1 'numpy<2' 'setuptools<70' torchvision==0.8.2 \
 && python -c 'import torch'
COPY beside.txt \
     conf /opt/beside/
ADD ["*.ini", "/opt/beside/"]
ENV MADE_FOR="1.7.1 on 3.8"
