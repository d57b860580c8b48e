# Source this at the repository's root. Where `docker compose` is missing, it takes Compose from conda-forge.
if ! docker compose version >/dev/null 2>&1; then
    compose=$PWD/.venv/compose
    [ -x "$compose/bin/docker-compose" ] || micromamba create -q -y -p "$compose" -c conda-forge docker-compose
    mkdir -p "$compose/config/cli-plugins"
    ln -sf "$compose/bin/docker-compose" "$compose/config/cli-plugins/"
    export DOCKER_CONFIG=$compose/config PATH=$compose/bin:$PATH
fi
