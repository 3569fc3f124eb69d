#!/usr/bin/env bash
# Unpacks Debian's arm64 kernel, BusyBox, Python and Node into the folder $1, for an emulated machine.
# apt works on lists of its own, so nothing about this machine's packages changes, and it needs no root.
set -euo pipefail
root=$1
[[ -d $root ]] && exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists/partial,cache/archives/partial,root}
touch "$work/status"
apt=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
	-o Dir::State::lists="$work/lists" -o Dir::State::status="$work/status" -o Dir::Cache="$work/cache")

apt-get "${apt[@]}" update
apt-get "${apt[@]}" install --download-only --no-install-recommends busybox-static python3 nodejs >/dev/null
kernel=$(apt-cache "${apt[@]}" depends linux-image-cloud-arm64 | awk '/Depends: linux-image/ { print $2 }')
(cd "$work/cache/archives" && apt-get "${apt[@]}" download "$kernel")
for package in "$work"/cache/archives/*.deb; do
	dpkg -x "$package" "$work/root"
done
rm -rf "$work"/root/{lib/modules,usr/include,usr/share/{doc,locale,man}}
mkdir -p "$(dirname "$root")"
mv "$work/root" "$root"
