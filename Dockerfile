# docker build --target bot -t perfbot .
# docker build --target runner -t perfbot-runner .

FROM python:3.12-slim-bookworm AS bot
RUN apt-get update \
    && apt-get install -y --no-install-recommends git openssh-client \
    && rm -rf /var/lib/apt/lists/*
COPY . /src
RUN pip install --no-cache-dir /src \
    && useradd --uid 1000 --create-home perfbot \
    && install -d -o perfbot /data
ENV PERFBOT_DATA_DIR=/data
USER 1000
EXPOSE 8000
ENTRYPOINT ["perfbot"]
CMD ["serve", "--host", "0.0.0.0", "--no-runner"]

# The measured environment. Repros run in containers of this image, so perfbot's own packages stay out of it.
# torch's wheel brings triton and CUDA's libraries; the driver comes from the host.
FROM python:3.12-slim-bookworm AS runner
ARG TORCH=2.13.0
RUN apt-get update \
    && apt-get install -y --no-install-recommends build-essential git openssl \
    && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir "torch==${TORCH}" numpy pandas pytest pytest-benchmark tabulate tqdm setuptools ninja
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65534
CMD ["python3"]
