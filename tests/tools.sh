# Finds the programs that the tests need beside Rust's and Python's, or sets them up under target/.
# `tests/run` reads this file, and gives it $target and a temporary folder, $scratch.
#
# Debian's packages are only unpacked, never installed. That needs no root, runs none of their
# scripts, and so makes no user, database cluster or service.

tools=$target/tools

# Runs an apt program with package lists and a cache of its own, and leaves the system's alone.
private_apt() {
  "$1" -qq -o Dir::State::Lists="$scratch/apt/lists" -o Dir::Cache="$scratch/apt" -o Debug::NoLocking=true "${@:2}"
}

update_apt() {
  [[ ! -d $scratch/apt ]] || return 0
  mkdir -p "$scratch"/apt/{lists,archives}/partial
  private_apt apt-get update
}

# unpack NAME PROGRAMS PACKAGE...: unpacks the packages in $tools/NAME, with those of their
# dependencies that the system lacks. Each file that matches the pattern PROGRAMS gets a script in
# bin/ that runs it with the unpacked libraries, since the tests clear their children's environment.
unpack() {
  local root=$tools/$1 partial package program libraries
  echo "Unpacking ${*:3} in $root"
  update_apt
  private_apt apt-get install --yes --download-only --reinstall --no-install-recommends "${@:3}"
  mkdir -p "$tools"
  partial=$(mktemp -d "$root.XXXXXX")
  for package in "$scratch"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$partial"
    rm "$package"
  done
  (
    cd "$partial"
    shopt -s nullglob
    # PulseAudio, which Chromium links to, looks for a library of its own by an absolute path.
    libraries=$(printf '$root/%s:' usr/lib {,usr/}lib/*-linux-*{,/pulseaudio})
    mkdir -p bin
    for program in $2; do
      printf '#!/bin/sh\nroot=${0%%/*}/..\nLD_LIBRARY_PATH=%s exec "$root/%s" "$@"\n' \
        "${libraries%:}" "$program" >"bin/${program##*/}"
      chmod +x "bin/${program##*/}"
    done
  )
  chmod -R a+rX "$partial"
  # The folder gets its name last, so that a run that was cut short is not taken for a finished one.
  mv --no-target-directory "$partial" "$root"
}

# Neither PostgreSQL nor PgBouncer runs as root.
unprivileged() {
  if [[ $EUID == 0 ]]; then setpriv --reuid=65534 --regid=65534 --clear-groups "$@"; else "$@"; fi
}

# Puts an unpacked server on the PATH. If its user cannot reach it, as under /root, a copy serves.
use_unpacked() {
  local root=$tools/$1
  if ! unprivileged test -r "$root/bin"; then
    cp -a "$root" "$scratch/$1"
    root=$scratch/$1
  fi
  PATH=$root/bin:$PATH
}

has() { command -v "$1" >/dev/null; }

find_postgres() {
  # Debian keeps the servers' programs off the PATH.
  local folder version
  for folder in /usr/lib/postgresql/*/bin /usr/sbin; do PATH+=:$folder; done
  if has apt-get; then
    if ! has initdb; then
      if [[ ! -d $tools/postgresql ]]; then
        update_apt
        version=$(private_apt apt-cache depends postgresql | sed -n 's/.*Depends: postgresql-\([0-9]*\)$/\1/p')
        unpack postgresql 'usr/lib/postgresql/*/bin/*' "postgresql-$version" "postgresql-client-$version"
      fi
      use_unpacked postgresql
    fi
    if ! has pgbouncer; then
      [[ -d $tools/pgbouncer ]] || unpack pgbouncer usr/sbin/pgbouncer pgbouncer
      use_unpacked pgbouncer
    fi
  elif has brew && ! { has initdb && has pgbouncer; }; then
    brew install postgresql@17 pgbouncer && PATH+=:$(brew --prefix postgresql@17)/bin
  fi
  has initdb && has pgbouncer || {
    echo "The tests need PostgreSQL's server and PgBouncer. Install them, with initdb and pgbouncer on the PATH."
    exit 1
  }
}

# It needs Python's environment, in $venv.
find_browser() {
  local name
  for name in "${CHROMIUM:-chromium}" chromium-browser google-chrome; do
    ! has "$name" || return 0
  done
  # Ubuntu's package of that name holds no browser.
  if grep -qsx ID=debian /etc/os-release; then
    [[ -d $tools/chromium ]] || unpack chromium usr/lib/chromium/chromium chromium
    export CHROMIUM=$tools/chromium/bin/chromium
    # Chromium draws no text without a font, and a bare system has none.
    if [[ -d $tools/chromium/etc/fonts ]]; then
      export FONTCONFIG_FILE=$scratch/fonts.conf
      printf '<fontconfig><dir>%s</dir><dir>%s</dir><cachedir>%s</cachedir></fontconfig>\n' \
        /usr/share/fonts "$tools/chromium/usr/share/fonts" "$scratch/fonts" >"$FONTCONFIG_FILE"
    fi
  else
    export PLAYWRIGHT_BROWSERS_PATH=${PLAYWRIGHT_BROWSERS_PATH:-$tools/playwright}
    "$venv/bin/playwright" install --only-shell chromium
  fi
}
