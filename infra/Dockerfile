FROM python:3.11.13-slim-bookworm

RUN useradd --create-home --uid 10001 fce \
    && install -d -o fce -g fce /data /home/fce/.fce /home/fce/.cache /home/fce/locks

WORKDIR /opt/fce
# The libraries come first, so that a change to the code does not fetch gigabytes again.
COPY constraints.txt .
RUN pip install --no-cache-dir --constraint constraints.txt torch torchvision timm prefect streamlit
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt .

USER fce
WORKDIR /home/fce
CMD ["fce", "--help"]
