FROM python:3.14-slim AS build
# `s3` alone builds an image for serving, which has no torch.
ARG EXTRAS=s3,train
# PyPI's torch for Linux brings 5 GB of CUDA. It is the fallback; for a GPU, give https://pypi.org/simple.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /source
COPY constraints.txt .
RUN python -m venv /opt/kithrec
RUN case "$EXTRAS" in *train*) \
        /opt/kithrec/bin/pip install --no-cache-dir --constraint constraints.txt --no-deps --index-url "$TORCH_INDEX" torch \
        || echo "torch will come from PyPI" ;; \
    esac
COPY . .
RUN /opt/kithrec/bin/pip install --no-cache-dir --constraint constraints.txt ".[$EXTRAS]"
# C++ headers, and libraries' own tests.
WORKDIR /opt/kithrec/lib/python3.14/site-packages
RUN rm -rf torch/include torch/test torch/bin/test_* torch/bin/protoc* scipy/*/tests sympy/*/tests

FROM python:3.14-slim
RUN useradd --uid 10001 --create-home kithrec && install -d -o kithrec -g kithrec /data /secrets
COPY --from=build /opt/kithrec /opt/kithrec
ENV PATH=/opt/kithrec/bin:$PATH
ENV PYTHONUNBUFFERED=1
ENV KITHREC_HOME=/data
# The kernels are compiled for this CPU on first use, and the user cannot write beside their source.
ENV NUMBA_CACHE_DIR=/data/kernels
USER 10001
WORKDIR /data
EXPOSE 8000
CMD ["kithrec", "serve", "--host", "0.0.0.0"]
