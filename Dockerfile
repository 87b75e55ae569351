# tests/packaging runs the first stage, the health check and the command as plain processes.
FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY service service
COPY clients/python/afterlabel clients/python/afterlabel
RUN python -m pip wheel --no-deps --wheel-dir dist .
RUN python -m venv --without-pip /opt/afterlabel
RUN python -m pip --python /opt/afterlabel/bin/python install --constraint constraints.txt dist/*.whl

FROM python:3.13-slim
RUN useradd --uid 10001 --create-home afterlabel && install -d -o afterlabel -g afterlabel /data
COPY --from=build /opt/afterlabel /opt/afterlabel
ENV PATH=/opt/afterlabel/bin:$PATH \
    AFTERLABEL_HOST=0.0.0.0 \
    AFTERLABEL_PORT=8000 \
    AFTERLABEL_STORE=/data/afterlabel.db
USER 10001
WORKDIR /data
EXPOSE 8000
# http.client ignores the proxy variables that Docker may hand to a container.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", \
    "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['AFTERLABEL_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["afterlabel"]
CMD ["serve"]
