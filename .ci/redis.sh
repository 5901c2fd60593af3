# shellcheck shell=bash
# A stage sources this to have redis-server on its PATH.

# Debian's redis-tools holds the server's program under another name. Its redis-server would add a service.
if ! command -v redis-server >/dev/null; then
  if ! command -v redis-check-rdb >/dev/null; then
    apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=120)
    [ "$(id -u)" -eq 0 ] || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install --yes --no-install-recommends redis-tools >/dev/null
  fi
  links="${HISTWATCH_CI_CACHE:-$HOME/.cache/histwatch-ci}/redis"
  mkdir -p "$links"
  ln -sf "$(command -v redis-check-rdb)" "$links/redis-server"
  export PATH="$links:$PATH"
fi
