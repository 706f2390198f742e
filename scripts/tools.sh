# shellcheck shell=bash
# Provides the programs that tests and benchmarks need. Source it from the project's root.
#
# Servers are unpacked below the build folder and not installed, so no service starts and no port
# opens. One that is on the PATH already is used as it is.

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
tools=$target/tools
export PATH=$PATH:$tools/debian/usr/bin

has() { command -v "$1" > /dev/null; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

refresh_packages() {
  has apt-get || { echo "please install $*; only Debian's packages are fetched for you" >&2; exit 1; }
  [[ -n ${refreshed:-} ]] || as_root apt-get update -qq
  refreshed=yes
}

# provide PROGRAM PACKAGE: unpacks a package that needs no others.
provide() {
  has "$1" && return
  refresh_packages "$2"
  mkdir -p "$tools/debian"
  (cd "$tools" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$2" && dpkg -x "$2"_*.deb debian && rm "$2"_*.deb)
}

# install_packages PACKAGE...: for libraries and toolchains, which start nothing.
install_packages() {
  refresh_packages "$@"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" > /dev/null
}

provide_java() {
  javac --release 25 -version > /dev/null 2>&1 && return
  conda_unpack java openjdk=25
  export JAVA_HOME=$tools/java/lib/jvm PATH=$tools/java/bin:$PATH
}

# pip_unpack FOLDER PACKAGE...
pip_unpack() {
  [[ -d $tools/$1 ]] && return
  python3 -m pip --version > /dev/null 2>&1 || install_packages python3-pip
  rm -rf "$tools/partial"
  python3 -m pip install --quiet --no-deps --target "$tools/partial" "${@:2}"
  mv "$tools/partial" "$tools/$1"
}

# Apache publishes Flink's distribution on PyPI, as PyFlink. This is the one to be timed against.
provide_flink() {
  provide_java
  pip_unpack flink-2.3.0 apache-flink-libraries==2.3.0
  export FLINK_HOME=$tools/flink-2.3.0/pyflink PEER_CACHE=$tools/flink-peer
}

# And this is the one whose names are compared with ours.
provide_flink_1() {
  provide_java
  pip_unpack flink-1.20.5 apache-flink-libraries==1.20.5
  export FLINK_1_HOME=$tools/flink-1.20.5/pyflink
}

provide_graphite() {
  if ! has graphite-manage || ! /usr/bin/python3 -c 'import cachetools, twisted, urllib3, whisper' 2> /dev/null; then
    install_packages graphite-web python3-{cachetools,twisted,urllib3,whisper}
  fi
  provide carbon-cache graphite-carbon
  export PYTHONPATH=$tools/debian/usr/lib/python3/dist-packages${PYTHONPATH:+:$PYTHONPATH}
}

# The reference server, from its makers.
provide_statsd() {
  export PATH=$PATH:$tools/statsd/node_modules/.bin
  has statsd && return
  has npm || install_packages npm
  npm install --silent --prefix "$tools/statsd" --ignore-scripts --omit=optional statsd@0.9.0
}

# A receiver of OTLP, from its makers. It embeds Python, in a version up to 3.13.
provide_rotel() {
  pip_unpack rotel --python-version 3.13 --only-binary :all: rotel==0.0.1a15
  conda_unpack rotel-python python=3.13
  ln -sf "$tools"/rotel-python/lib/libpython3.13.so.1.0 "$tools/rotel"
  export PATH=$PATH:$tools/rotel/rotel LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$tools/rotel
}

# Debian's build reads its templates from a fixed place.
provide_alertmanager() {
  local templates=/usr/share/prometheus/alertmanager
  provide prometheus-alertmanager prometheus-alertmanager
  [[ -f $templates/default.tmpl ]] || as_root install -D -m 644 -t $templates "$tools/debian$templates"/*.tmpl
}

# conda_unpack FOLDER PACKAGE...: from conda-forge.
conda_unpack() {
  [[ -f $tools/$1/.complete ]] && return
  has micromamba || { echo "please install micromamba, which fetches ${*:2}" >&2; exit 1; }
  rm -rf "${tools:?}/$1"
  micromamba create --yes --quiet --prefix "$tools/$1" --channel conda-forge "${@:2}" > /dev/null
  touch "$tools/$1/.complete"
}

# A server for S3's protocol.
provide_seaweedfs() {
  has weed && return
  conda_unpack seaweedfs seaweedfs
  export PATH=$PATH:$tools/seaweedfs/bin
}

# A finished build of the version that the crate wraps saves compiling it for many minutes.
provide_rocksdb() {
  conda_unpack rocksdb 'rocksdb=11.8.1=*default'
  compgen -G '/usr/lib/*/libclang-[0-9]*.so*' > /dev/null || install_packages libclang-dev
  export ROCKSDB_LIB_DIR=$tools/rocksdb/lib
  export LD_LIBRARY_PATH=$ROCKSDB_LIB_DIR${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

provide_browser() { has chromedriver || install_packages chromium chromium-driver fonts-wqy-microhei; }

# The type checker and the linter of the pages' script. Building needs neither.
provide_script_checkers() {
  export PATH=$tools/checkers/node_modules/.bin:$PATH
  [[ -x $tools/checkers/node_modules/.bin/oxlint ]] && return
  has npm || install_packages npm
  npm install --silent --prefix "$tools/checkers" --ignore-scripts typescript@7.1 oxlint@1.101
}

# Debian's server is this program under another name, and its own package would start a service.
provide_redis() {
  has redis-server && return
  install_packages redis-tools
  mkdir -p "$tools/debian/usr/bin"
  ln -s /usr/bin/redis-check-rdb "$tools/debian/usr/bin/redis-server"
}

provide_opensearch() {
  conda_unpack opensearch opensearch=3.5.0
  export OPENSEARCH_PREFIX=$tools/opensearch
}

# maven_unpack FOLDER GROUP ARTIFACT VERSION: a library's jars, with all that it needs to run.
maven_unpack() {
  [[ -d $tools/$1 ]] && return
  provide_java
  has mvn || install_packages maven
  rm -rf "$tools/partial" && mkdir -p "$tools/partial"
  echo "<project><modelVersion>4.0.0</modelVersion><groupId>x</groupId><artifactId>x</artifactId><version>1</version>
    <dependencies><dependency><groupId>$2</groupId><artifactId>$3</artifactId><version>$4</version></dependency></dependencies>
    </project>" > "$tools/partial/pom.xml"
  mvn --quiet --batch-mode --file "$tools/partial/pom.xml" dependency:copy-dependencies -DoutputDirectory=.
  mv "$tools/partial" "$tools/$1"
}

# What building librdkafka takes.
provide_kafka_headers() {
  [[ -f /usr/include/openssl/ssl.h && -f /usr/include/zlib.h ]] || install_packages libssl-dev zlib1g-dev pkg-config make
}

provide_kafka() {
  maven_unpack kafka org.apache.kafka kafka_2.13 4.4.0
  export KAFKA_JARS=$tools/kafka
}

# Flink's connector for Kafka, and the client that it brings.
provide_flink_kafka() {
  maven_unpack flink-kafka org.apache.flink flink-connector-kafka 5.0.0-2.2
  export FLINK_KAFKA_JARS=$tools/flink-kafka
}

provide_duckdb() {
  conda_unpack duckdb duckdb-cli=1.5.1
  export PATH=$tools/duckdb/bin:$PATH
}

provide_for_tests() {
  provide prometheus prometheus
  provide promtool promtool
  provide prometheus-pushgateway prometheus-pushgateway
  provide_alertmanager
  provide influxd influxdb
  provide_graphite
  provide_statsd
  provide_rotel
  provide_java
  provide_browser
  has ip || install_packages iproute2
  provide_rocksdb
  provide_seaweedfs
  provide_redis
  provide_opensearch
  provide_kafka_headers
  provide_kafka
}

# On Java 25, Flink's command line does not start unless it has Hadoop.
provide_java_for_flinks_commands() {
  conda_unpack java-21 openjdk=21
  export FLINK_CLI_JAVA=$tools/java-21/bin/java
}
