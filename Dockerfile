# One image for the head, the workers and MLflow, so that their versions cannot differ.
FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# The dependencies come first, so that a change to the source does not install them again.
COPY pyproject.toml constraints.txt /opt/cptree/
WORKDIR /opt/cptree
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" > requirements.txt \
    && pip install -c constraints.txt -r requirements.txt "mlflow[db]"
COPY . /opt/cptree
RUN pip install --no-deps .

# A named volume takes its owner from the folder that it covers.
# Without ray_bootstrap_config.yaml in its home, Ray asks the cloud metadata addresses where it is.
RUN useradd --uid 10001 --home-dir /srv/cptree --create-home cptree \
    && install -d -o cptree -g cptree /srv/cptree/studies /srv/cptree/cache /srv/cptree/artifacts \
    && echo '{}' > /srv/cptree/ray_bootstrap_config.yaml
USER 10001
WORKDIR /srv/cptree
CMD ["cptree", "--help"]
