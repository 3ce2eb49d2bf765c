# From the repository's root, with generator, evaluator or trainer for SERVICE:
#   docker build -f deploy/images/Dockerfile --build-arg SERVICE=generator -t headsmith-generator .
FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev
WORKDIR /source
COPY constraints.txt .
RUN pip install --no-cache-dir --constraint constraints.txt uv
COPY . .
ARG SERVICE
# "cpu" leaves out CUDA's libraries, which are most of the generator's and the trainer's size.
ARG TORCH
RUN env UV_COMPILE_BYTECODE=1 ${TORCH:+UV_TORCH_BACKEND=$TORCH} \
    deploy/images/install "$SERVICE" /opt/headsmith

FROM python:3.11-slim-bookworm
ARG SERVICE
# On a GPU, the generator and the trainer build kernels as they run.
RUN [ "$SERVICE" = evaluator ] || { apt-get update \
    && apt-get install --yes --no-install-recommends g++ && rm -r /var/lib/apt/lists/*; }
# Without that file in its home, Ray asks the cloud metadata addresses where it is running.
RUN useradd --uid 10001 --create-home headsmith \
    && echo '{}' > /home/headsmith/ray_bootstrap_config.yaml \
    && install --directory --owner headsmith /data \
    && install --directory --owner headsmith --mode 700 /outbox \
    && ln --symbolic /opt/headsmith/bin/headsmith /opt/headsmith/bin/ray /usr/local/bin
COPY --from=build /opt/headsmith /opt/headsmith
ENV PATH=/opt/headsmith/bin:$PATH \
    HEADSMITH_HOME=/data \
    HF_HOME=/data/huggingface \
    TRITON_CACHE_DIR=/data/triton \
    RAY_USAGE_STATS_ENABLED=0
USER 10001
WORKDIR /data
CMD ["headsmith", "--help"]
