#!/bin/sh
# Brings a place in object storage up to date with an output folder, which an agent may be writing to.
# Usage: rclone.sh FOLDER REMOTE:BUCKET/PATH. Give each sandbox a PATH of its own, since what else is there is deleted.
set -eu

# rclone skips a file that is renamed under it, so it is given a copy that stands still.
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
sandprof-agent archive --out "$1" >"$copy/all.tar"
mkdir "$copy/out"
tar -x -f "$copy/all.tar" -C "$copy/out"

# A closed file never changes and an open one only grows, so sizes tell what to send.
# Files that were merged are deleted only after those that replace them have arrived.
rclone sync --size-only --delete-after "$copy/out" "$2"
