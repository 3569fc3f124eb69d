#!/bin/sh
# What a coding agent does in a sandbox: set up a project, test it, find it
# slow, speed it up in C, and commit. It needs python3 and no network, and uses
# venv, pytest, gcc and git where they are installed.
set -eu

step() { printf '==> %s\n' "$*"; }
have() { command -v "$1" >/dev/null; }

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -R "$(dirname "$0")/project" "$work"
cd "$work/project"

commit() {
	have git || return 0
	step "git commit: $1"
	git add .
	git -c user.name=example -c user.email=example@example.invalid -c commit.gpgsign=false commit --quiet -m "$1"
}

run_tests() {
	step 'run the tests'
	if "$python" -c 'import pytest' 2>/dev/null; then
		"$python" -m pytest --quiet -p no:cacheprovider
	else
		"$python" -m unittest --quiet
	fi
}

if have git; then git -c init.defaultBranch=main init --quiet; fi
commit 'Search docstrings'

step 'make a virtual environment and install the package'
if python3 -m venv --system-site-packages "$work/venv" >/dev/null 2>&1; then
	python=$work/venv/bin/python
	"$python" -m pip install --quiet --no-index --no-build-isolation --no-cache-dir --disable-pip-version-check .
else
	echo 'python3 has no venv module, so the package runs from its folder'
	python=python3
fi

run_tests

step 'search the standard library, with typing mistakes'
"$python" -m docsearch 'temporery file' 'parse comand line argumants' \
	'asyncronous subproces comunication' 'recursivly compres directorys'

step 'wait, as if for a model'
sleep 1

if have gcc; then
	step 'compile the slow function'
	gcc -O2 -shared -fPIC -o docsearch/distance.so docsearch/distance.c
	run_tests
	echo 'distance.so' >>.gitignore
	commit 'Ignore the compiled library'
fi
