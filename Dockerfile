# docker build --target bot -t perfbot .
# docker build --target runner -t perfbot-runner .
# docker build --target builder -t perfbot-builder .

# Any Debian or Ubuntu image with Python 3.11 or later and pip will do.
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS bot
RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/*
# A distribution's own Python refuses pip otherwise, and an image has no other user to protect.
ENV PIP_BREAK_SYSTEM_PACKAGES=1
COPY . /src
RUN pip install --no-cache-dir -c /src/requirements.lock /src \
    && useradd --uid 1000 --create-home perfbot \
    && install -d -o perfbot /data
ENV PERFBOT_DATA_DIR=/data
USER 1000
EXPOSE 8000
ENTRYPOINT ["perfbot"]
CMD ["serve", "--host", "0.0.0.0", "--no-runner"]

# The measured environment. Repros run in containers of this image, so perfbot's own packages stay out of it.
# torch's wheel brings Triton and CUDA's libraries, and the driver comes from the host.
# AOTInductor, cpp_wrapper and CUDA extensions also need CUDA's toolkit, so give those a BASE that has nvcc.
FROM ${BASE} AS runner
ARG TORCH=2.13.0
# For a CPU, or another CUDA: the index of that flavour, such as https://download.pytorch.org/whl/cpu
ARG TORCH_INDEX=
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential git openssl \
    && { python3 -c 'import os, sysconfig; os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null \
        || apt-get install -y --no-install-recommends python3-dev; } \
    && rm -rf /var/lib/apt/lists/*
ENV PIP_BREAK_SYSTEM_PACKAGES=1
RUN pip install --no-cache-dir ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} "torch==${TORCH}"
# These are the group `runner-image` of pyproject.toml.
COPY requirements.lock /
RUN pip install --no-cache-dir -c /requirements.lock \
    asv ninja numpy pandas psutil pytest pytest-benchmark pyyaml scipy setuptools tabulate tqdm
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65534
CMD ["python3"]

# For source builds, which have no network. Building for CUDA needs a BASE with nvcc, cuDNN and NCCL's headers.
FROM runner AS builder
USER root
RUN pip install --no-cache-dir -c /requirements.lock cmake packaging requests scikit-build-core six typing-extensions wheel
# PyTorch's build would otherwise clone NCCL.
ENV USE_SYSTEM_NCCL=1 BUILD_TEST=0
USER 65534
