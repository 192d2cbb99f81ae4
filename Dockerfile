# docker build --target cpu --tag framelake-cpu .
# docker build --target gpu --tag framelake-gpu .
# With --build-context binary=FOLDER, the images take FOLDER/framelake, and nothing is compiled.
ARG RUST_IMAGE=rust:1.95-slim-bookworm
ARG PYTHON_IMAGE=python:3.11-slim-bookworm
ARG DEBIAN_IMAGE=debian:bookworm-slim
ARG ONNXRUNTIME=1.32.0

FROM $RUST_IMAGE AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
# Cargo.toml names this file as a test target.
COPY tests/integration/main.rs tests/integration/
COPY crates crates
COPY sql sql
COPY src src
COPY web web
RUN cargo build --release --locked

FROM scratch AS binary
COPY --from=build /source/target/release/framelake /

# The makers' wheels hold the libraries. Python itself stays behind in these stages.
FROM $PYTHON_IMAGE AS cpu-libraries
ARG ONNXRUNTIME
WORKDIR /libraries
RUN pip install --no-cache-dir --no-deps --target /wheels "onnxruntime==$ONNXRUNTIME" \
    && mv /wheels/onnxruntime/capi/libonnxruntime.so.* libonnxruntime.so \
    && mv /wheels/onnxruntime/LICENSE /wheels/onnxruntime/ThirdPartyNotices.txt .

# The extras bring the CUDA and cuDNN that this ONNX Runtime was built for. The node brings the driver.
FROM $PYTHON_IMAGE AS gpu-libraries
ARG ONNXRUNTIME
WORKDIR /libraries
RUN pip install --no-cache-dir --target /wheels "onnxruntime-gpu[cuda,cudnn]==$ONNXRUNTIME" \
    && mv /wheels/onnxruntime/capi/libonnxruntime.so.* libonnxruntime.so \
    && mv /wheels/onnxruntime/LICENSE /wheels/onnxruntime/ThirdPartyNotices.txt . \
    && mv /wheels/onnxruntime/capi/libonnxruntime_providers_*.so /wheels/nvidia/*/lib/*.so* /wheels/nvidia_*.dist-info .

FROM $DEBIAN_IMAGE AS runtime
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates ffmpeg \
    && rm -rf /var/lib/apt/lists/*
COPY --from=binary /framelake /usr/local/bin/
ENV ORT_DYLIB_PATH=/opt/onnxruntime/libonnxruntime.so HOME=/tmp
USER 10001:10001
WORKDIR /tmp
ENTRYPOINT ["framelake"]

FROM runtime AS gpu
COPY --from=gpu-libraries /libraries /opt/onnxruntime
# Some clusters mount the driver in /usr/local/nvidia, and do not tell the loader.
ENV LD_LIBRARY_PATH=/opt/onnxruntime:/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=cpu-libraries /libraries /opt/onnxruntime
