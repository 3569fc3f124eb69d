#!/usr/bin/env bash
# Writes the archives, the Debian packages, a Dockerfile and their checksums into a folder. make dist runs it.
# Their bytes depend on the commit and on the versions of Go, tar, gzip and dpkg, and on nothing else.
set -euo pipefail
version=$1 dist=$2 platforms=$3

umask 022
export LC_ALL=C TZ=UTC GOFLAGS=-mod=readonly GOAMD64=v1 GOARM64=v8.0 CGO_ENABLED=0
unset GOEXPERIMENT GZIP TAR_OPTIONS MAKEFLAGS
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || echo 1)}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

# Debian's versions start with a digit and must sort: 1.2.0~rc1 < 1.2.0 < 1.2.0+3.gHASH. Without a tag, the commit's time orders them.
debian_version() {
	if [[ $version =~ ^v?[0-9]+\.[0-9] ]]; then
		sed -E 's/^v//; s/-([0-9]+)-g/+\1.g/; s/-dirty$/+dirty/; s/-/~/g' <<<"$version"
	else
		echo "0~$(date -d "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S).${version//[^A-Za-z0-9]/.}"
	fi
}

# stage FOLDER [VARIABLE...] installs the programs, the manual, and the licence of all that is linked into them.
stage() {
	local doc=$1/share/doc/sandprof module folder commands=(./cmd/sandprof)
	[[ $GOOS == linux ]] && commands+=(./cmd/sandprof-agent)
	make --silent install PREFIX="$1" DESTDIR= BIN="$work/$GOOS-$GOARCH" VERSION="$version" "${@:2}"
	mkdir -p "$doc"
	cp -R README.md LICENSE docs "$doc"
	{
		echo "go $(go env GOROOT)"
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "${commands[@]}" | sort -u
	} | while read -r module folder; do
		find "$folder/" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \
			-exec install -D -m 644 -t "$doc/licenses/$module" {} +
	done
}

# settle takes the builder's umask and clock out of a folder.
settle() {
	chmod -R u=rwX,go=rX,a-s "$1"
	find "$1" -exec touch -d "@$SOURCE_DATE_EPOCH" {} +
}

archive() {
	local name=sandprof_${version}_${GOOS}_$GOARCH
	stage "$work/$name"
	settle "$work/$name"
	tar -C "$work" --format=ustar --sort=name --owner=0 --group=0 --numeric-owner -c "$name" | gzip -n >"$work/dist/$name.tar.gz"
}

debian_package() {
	local root=$work/deb-$GOARCH
	stage "$root/usr" ZSH_FUNCTIONS=vendor-completions
	mv "$root"/usr/share/doc/sandprof/{LICENSE,copyright}
	mkdir "$root/DEBIAN"
	(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"
	sed -e "s/@VERSION@/$(debian_version)/" -e "s/@ARCH@/$GOARCH/" \
		-e "s/@KIB@/$(find "$root/usr" -type f -printf '%s\n' | awk '{ sum += $1 } END { printf "%d", sum / 1024 }')/" \
		packaging/control >"$root/DEBIAN/control"
	settle "$root"
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$work/dist/sandprof_${version}_$GOARCH.deb" >/dev/null
}

for platform in $platforms; do
	export GOOS=${platform%/*} GOARCH=${platform#*/}
	archive
	[[ $GOOS != linux ]] || debian_package
done
sed "s/@VERSION@/$version/" packaging/Dockerfile >"$work/dist/Dockerfile"
(cd "$work/dist" && sha256sum Dockerfile sandprof_* >SHA256SUMS)

mkdir -p "$dist"
rm -f "$dist"/sandprof_*.{tar.gz,deb}
mv "$work"/dist/* "$dist"
cat "$dist/SHA256SUMS"
