#!/usr/bin/env bash
# bash run.sh COMMAND [FLAGS]   sets up .venv once, then runs `parl-apps COMMAND [FLAGS]`
# bash run.sh test [FLAGS]      runs the tests; the flags go to pytest
# PYTHON names the interpreter to build the environment from. docs/install.md has the details.
set -euo pipefail

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd -P)

fail() {
    echo "error: $*" >&2
    exit 1
}

refuse() {
    echo "error: $*" >&2
    exit 2
}

# By --device, or else by the settings file of --config, of the sweep or of the run to resume.
asks_for_gpu() {
    local previous='' argument device='' files=() before='^[^[:alnum:][:space:]#]*'
    [[ ${1:-} != sweep ]] || before='^([^#]*[[:space:]{,])?'
    for argument in "$@"; do
        case $argument in --device=* | --config=*) previous=${argument%%=*} argument=${argument#*=} ;; esac
        case $previous in --device) device=$argument ;; --config) files+=("$argument" "$argument/config.yaml") ;; esac
        [[ $1 != sweep ]] || files+=("$argument")
        [[ $1 != resume ]] || files+=("$argument/config.yaml" "$argument"/seed-*/config.yaml)
        previous=$argument
    done
    if [[ -n $device ]]; then
        [[ $device == [Gg][Pp][Uu] ]]
    else
        grep -qsiE "${before}device:[[:space:]]+[\"']?gpu" -- /dev/null ${files[@]+"${files[@]}"}
    fi
}

# The two builds of Paddle cannot share an environment. Without a GPU, the command itself says what is missing.
if asks_for_gpu "$@" && nvidia-smi -L >/dev/null 2>&1; then
    build=gpu venv=$root/.venv-gpu newest_minor=12
else
    build=cpu venv=$root/.venv newest_minor=13
fi
pins=("$root/requirements/common.txt" "$root/requirements/$build.txt")
wanted="$root $(cat "${pins[@]}" "$root/requirements/parl.txt" "$root/pyproject.toml" | cksum)"

is_ready() {
    [[ -x $venv/bin/python && -d $root/parl_apps/_bundled && $(cat "$venv/stamp" 2>/dev/null) == "$wanted" ]]
}

is_supported() {
    "$1" -c "import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, $newest_minor))" 2>/dev/null
}

find_python() {
    local candidate
    if [[ -n ${PYTHON:-} ]]; then
        is_supported "$PYTHON" || fail "PYTHON=$PYTHON is not Python 3.10 to 3.$newest_minor"
    fi
    for candidate in ${PYTHON:+"$PYTHON"} "$venv/bin/python" python3 python3.13 python3.12 python3.11 python3.10 python; do
        if is_supported "$candidate"; then
            "$candidate" -c 'import os, sys; print(os.path.realpath(sys.executable))'
            return
        fi
    done
    fail "Paddle's $build build needs Python 3.10 to 3.$newest_minor; install one, or name it: PYTHON=/path/to/python"
}

# Before gigabytes are downloaded for nothing.
check_machine() {
    local machine capabilities
    machine=$(uname -sm)
    case $build:$machine in
    *:'Linux x86_64' | cpu:'Linux aarch64' | cpu:'Darwin arm64') ;;
    gpu:*) refuse "PyPI has Paddle's GPU build for Linux on x86-64 only, and this is $machine; use --device cpu" ;;
    *) refuse "Paddle and Numba have current builds for Linux on x86-64 or ARM and for Apple silicon, and this is $machine" ;;
    esac
    # A driver that is too old for this question is also too old for the newer cards.
    if [[ $build == gpu ]] && capabilities=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null); then
        grep -qE '^(6\.[1-9]|[78]\.)' <<<"$capabilities" ||
            refuse "PyPI's GPU build of Paddle runs cards of compute capability 6.1 to 8.9, and this machine has" \
                "${capabilities//$'\n'/, }; use --device cpu, or for a newer card Paddle's 3.x GPU build, as docs/install.md shows"
    fi
}

pip_install() {
    "$venv/bin/python" -m pip install -qq --disable-pip-version-check --no-deps --no-compile "$@"
}

# Here and below, a pipeline runs two jobs at once. Ctrl-C reaches both, as it would not in the background.
# pip unpacks on one core, so two share the pins. The one that has Paddle takes a third of the others.
install_pins() {
    awk 'NR % 3' "${pins[0]}" >"$venv/most.txt"
    awk 'NR % 3 == 0' "${pins[0]}" >"$venv/rest.txt"
    pip_install -r "$venv/most.txt" >&2 | pip_install -r "$venv/rest.txt" -r "${pins[1]}" &&
        rm "$venv/most.txt" "$venv/rest.txt"
}

# What fails here only takes longer when a command first needs it.
prepare() {
    "$venv/bin/python" -W ignore "$@" >/dev/null 2>&1 || true
}

# Also fills Numba's cache for the main job, and Python's for the modules that it imports. One core takes the
# battles and acting, and another the learner. Other commands compile what they need when they first run.
install_project() {
    unset PYTHONDONTWRITEBYTECODE
    {
        prepare -m parl_apps eval random --env battle:3m --episodes 1
        prepare -m parl_apps eval zoo:3m --episodes 1
        prepare -m compileall -qq parl_apps
        prepare -c 'import flask, pandas, requests, parl_apps.report.curves'
    } | { pip_install --no-build-isolation --editable "$root" && prepare -m tools.compile_learner; }
}

install() {
    local python
    check_machine
    python=$(find_python)
    cd "$root" # `python -m` imports from the working directory, which may be a stranger's run

    # The lock belongs to descriptor 9, so it goes when this install ends, however it ends.
    exec 9>"$root/.venv.lock"
    "$python" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX | fcntl.LOCK_NB)' 2>/dev/null || {
        echo "Waiting for another run.sh to finish its set-up."
        "$python" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'
    }
    is_ready && return

    echo "Setting up $venv. This happens once, and takes about a minute."
    # A whole environment is updated in place, which keeps what the user added. A torn one cannot be trusted.
    local afresh=false
    if [[ -e $venv.unfinished ]] || ! is_supported "$venv/bin/python" || ! "$venv/bin/python" -m pip -V >/dev/null 2>&1; then
        afresh=true
    fi
    touch "$venv.unfinished"
    rm -f "$venv/stamp"
    if $afresh; then
        "$python" -m venv --clear "$venv" || fail "cannot create $venv; on Debian and Ubuntu, install python3-venv"
    fi
    install_pins && install_project || fail "the install failed, as pip says above; run the same command to try again"
    rm "$venv.unfinished"
    echo "$wanted" >"$venv/stamp"
}

if ! is_ready; then
    (install) >&2
fi

if [[ ${1:-} == test ]]; then
    cd "$root"
    unset PYTHONDONTWRITEBYTECODE # The tests start hundreds of processes, and each would compile its imports again.
    # Three processes suit two cores, since the cluster's tests mostly wait.
    exec "$venv/bin/python" -m pytest --numprocesses 3 --dist loadfile "${@:2}"
fi
export PARL_APPS_LOGS=${PARL_APPS_LOGS:-$root/logs}
exec "$venv/bin/parl-apps" "$@"
