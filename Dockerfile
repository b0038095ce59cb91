FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
WORKDIR /source
# Apart, so that a change to the code does not install every library again.
COPY requirements.txt .
RUN pip install -r requirements.txt
COPY . .
RUN pip install --constraint tests/requirements.txt ".[llm,server]" \
    && useradd --uid 10001 --create-home newsjury \
    && install -d -o newsjury -g newsjury -m 700 /data /cache

USER newsjury
WORKDIR /data
ENV NEWSJURY_HOME=/data XDG_CACHE_HOME=/cache NUMBA_CACHE_DIR=/cache/numba NEWSJURY_LOG_FORMAT=json
EXPOSE 8000
CMD ["newsjury", "serve", "--host", "0.0.0.0"]
