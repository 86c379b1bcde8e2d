BIN := .venv/bin
READY := .venv/ready
WORKERS := 2

PACKAGES := git ca-certificates python3 python3-venv qemu-system-x86 mmdebstrap debian-archive-keyring \
	uidmap fakeroot erofs-utils e2fsprogs zstd util-linux bubblewrap skopeo umoci
TEST_PACKAGES := curl git-lfs rsync openssl openssh-client default-jre-headless chromium sudo systemd

# The lanes that start guests need root, for namespaces, cgroups and the jailer.
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo -H --preserve-env=TASKCELL_CACHE,TASKCELL_DRIVER,TMPDIR,CI env PATH="$$PATH" PYTHONDONTWRITEBYTECODE=1)
PYTEST := $(AS_ROOT) $(BIN)/python -m pytest -q -p no:cacheprovider
PIN := uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

.PHONY: bench demo lint lock packages test-packages test test-quick test-fast test-vm test-firecracker test-long

demo: $(READY)
	@$(BIN)/taskcell demo

# One worker more than the two cores that CI has, since tests often wait.
test: $(READY) test-packages
	$(PYTEST) -n 3 --dist loadgroup --no-loadscope-reorder -p tests.schedule --durations 10 -m "not long"

test-quick: $(READY) test-packages
	$(PYTEST) -n $(WORKERS) --dist loadfile -m "not (fast or vm or firecracker or long)"

test-fast: $(READY) test-packages
	$(PYTEST) -n $(WORKERS) --dist loadfile -m "fast and not long"

test-vm: $(READY) test-packages
	$(PYTEST) -m "vm and not long"

test-firecracker: $(READY) test-packages
	$(PYTEST) -m "firecracker and not long"

test-long: $(READY) test-packages
	$(PYTEST) -m long

# `make bench ROWS="start cli"` measures only those.
bench: $(READY) test-packages
	@mkdir -p build
	$(AS_ROOT) $(BIN)/python -m bench $(ROWS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. Run it after changing the dependencies in pyproject.toml.
lock:
	$(PIN) pyproject.toml --extra dev -o requirements/dev.txt
	echo mitmproxy==11.0.2 | $(PIN) - -o requirements/mitmproxy.txt  # the last release for Python 3.11

packages:
	@scripts/install-packages $(PACKAGES)

# The lab's virtiofsd comes with QEMU in Debian 12, and is a package of its own in later releases.
test-packages: packages
	@scripts/install-packages $(TEST_PACKAGES)
	@scripts/install-sshd
	@test -x /usr/lib/qemu/virtiofsd || scripts/install-packages virtiofsd

$(READY): pyproject.toml requirements/dev.txt | packages
	@scripts/make-venv
	@touch $@
