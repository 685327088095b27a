# docker build -t earwitness .
# docker run -p 127.0.0.1:8000:8000 -e EARWITNESS_TOKEN earwitness
FROM python:3.13-slim

COPY pyproject.toml README.md LICENSE /tmp/earwitness/
COPY src /tmp/earwitness/src
RUN pip install --no-cache-dir "/tmp/earwitness[server]" && rm -r /tmp/earwitness
RUN useradd --create-home --uid 10001 earwitness

USER 10001
WORKDIR /home/earwitness
RUN earwitness download
ENV HF_HUB_OFFLINE=1

EXPOSE 8000
ENTRYPOINT ["earwitness"]
CMD ["serve", "--host", "0.0.0.0"]
