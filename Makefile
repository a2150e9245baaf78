# Debian 12's names. Each target installs those that it lacks.
BUILD_PACKAGES := clang-19 llvm-19 llvm-19-dev libclang-rt-19-dev lld-19 binutils
# The libraries are for their headers, which the harnesses include.
LINT_PACKAGES := clang-format-19 clang-tidy-19 shellcheck libc-ares-dev libcjson-dev liblz4-dev \
	libonig-dev libpcre2-dev libsqlite3-dev libxml2-dev libyaml-cpp-dev libbz2-dev libexpat1-dev \
	libfreetype-dev libjq-dev libmruby-dev libpcap-dev libjsmn-dev zlib1g-dev libprotobuf-dev protobuf-compiler
TEST_PACKAGES := curl git afl++ libclang-rt-14-dev meson ninja-build ccache cmake autoconf automake libtool-bin \
	afl++-doc libc++-19-dev libc++abi-19-dev gdb dpkg-dev man-db iproute2 slurmctld slurmd slurm-client munge
EMULATOR_TEST_PACKAGES := qemu-user g++ g++-aarch64-linux-gnu libxml2-utils file sqlite3 python3
TEST_PACKAGES += $(EMULATOR_TEST_PACKAGES)
BENCH_PACKAGES := qemu-user valgrind afl++ libclang-rt-14-dev cmake pkg-config zlib1g-dev bzip2 xz-utils jq
# Debian's npm conflicts with a Node.js from elsewhere, which brings its own.
BENCH_PACKAGES += $(if $(shell command -v npm),,npm)
SUBJECT_TEST_PACKAGES := dejagnu bison flex googletest
DROP_IN_PACKAGES := cmake meson ninja-build dpkg-dev autoconf automake autopoint libtool gtk-doc-tools pkg-config rsync zip \
	libacl1-dev libcurl4-openssl-dev libgmock-dev libidn2-dev liblzma-dev libssl-dev libunistring-dev zlib1g-dev \
	libfuse-dev libselinux1-dev libudev-dev udev publicsuffix

PROGRAMS := $(or $(CARGO_TARGET_DIR),target)/release
INSTALL := scripts/install-packages
LAST_RELEASE := d8e8f87

.PHONY: build packages all-packages demo lint test bench endurance planted-bugs sync-cost server-speed last-release drop-in results package
# Cargo uses every core, and apt cannot run twice at once.
.NOTPARALLEL:

build: packages
	cargo build --release --locked

packages:
	@$(INSTALL) $(BUILD_PACKAGES)

all-packages:
	@$(INSTALL) $(sort $(BUILD_PACKAGES) $(LINT_PACKAGES) $(TEST_PACKAGES) $(BENCH_PACKAGES) $(SUBJECT_TEST_PACKAGES))

package: build
	@$(INSTALL) dpkg-dev
	@scripts/package $(PROGRAMS) $(PROGRAMS)/../package

demo: build
	@scripts/demo $(PROGRAMS)

# With --release, clippy and the tests share their build scripts and macros.
lint:
	@$(INSTALL) $(BUILD_PACKAGES) $(LINT_PACKAGES)
	cargo fmt --all --check
	scripts/lint
	cargo clippy --release --locked --workspace --all-targets -- -D warnings

test:
	@$(INSTALL) $(BUILD_PACKAGES) $(LINT_PACKAGES) $(TEST_PACKAGES)
	@scripts/install-seaweedfs
	@$(MAKE) --no-print-directory lint
	cargo test --release --locked --workspace

bench: build
	@$(INSTALL) $(BENCH_PACKAGES)
	$(PROGRAMS)/memrezz experiment run results/speed.toml
	$(PROGRAMS)/memrezz experiment report results/speed.toml

endurance: build
	@$(INSTALL) $(BENCH_PACKAGES)
	scripts/endurance $(PROGRAMS) results/endurance.md

planted-bugs: build
	@$(INSTALL) $(BENCH_PACKAGES) git
	scripts/planted-bugs $(PROGRAMS) $(PROGRAMS)/../planted-bugs results/planted-bugs.md

sync-cost: build
	@$(INSTALL) $(BENCH_PACKAGES) curl iproute2 procps strace
	@scripts/install-seaweedfs
	scripts/sync-cost $(PROGRAMS) results/sync-cost.md

server-speed: build
	@$(INSTALL) $(BENCH_PACKAGES) iproute2
	cargo build --release --locked --workspace --example loopback
	scripts/server-speed $(PROGRAMS) results/server-speed.md

last-release: build
	@$(INSTALL) $(BENCH_PACKAGES) git
	mkdir -p target/last-release
	git archive $(LAST_RELEASE) | tar -x -C target/last-release
	cd target/last-release && cargo build --release --locked --target-dir target
	$(PROGRAMS)/memrezz experiment run results/last-release.toml -j 2
	$(PROGRAMS)/memrezz experiment report results/last-release.toml

drop-in: build
	@$(INSTALL) $(DROP_IN_PACKAGES)
	scripts/drop-in $(PROGRAMS) $(PROGRAMS)/../drop-in

results: build
	$(PROGRAMS)/memrezz experiment report results/*.toml --summary results/README.md
