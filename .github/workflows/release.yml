# A tag such as v1.2.3 builds and tests all that a release holds, and drafts the release.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version
        run: |
          version=$(sed -n 's/^__version__ = "\(.*\)"$/\1/p' client/python/src/restride/_version.py)
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the version is $version"
            exit 1
          fi

  packages:
    needs: version
    runs-on: ubuntu-24.04
    container:
      # The oldest system that builds restride, since the wheel needs the glibc of its build.
      image: debian:12
      # The tests in bare roots mount file systems.
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - name: Take the current libraries, since Debian keeps only their sources
        run: apt-get update && DEBIAN_FRONTEND=noninteractive apt-get upgrade -y
      - name: Build and test the wheels and the tar file
        run: ./dev test-wheels
      - name: Build and test the Debian packages
        run: |
          ./dev test-deploy
          cpack --config build/CPackConfig.cmake -B build/packages
          mkdir build/release
          cp build/wheels/* build/packages/*.deb build/release
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: build/release
          if-no-files-found: error

  image:
    needs: version
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - name: Build and test the image
        env:
          RESTRIDE_ENGINE: docker
        run: |
          ./dev image
          version=${GITHUB_REF_NAME#v}
          docker tag restride "restride:$version"
          docker save "restride:$version" | gzip >"build/restride-$version-image.tar.gz"
          notices=/usr/share/doc/restride/THIRD-PARTY-NOTICES
          docker cp "$(docker create restride):$notices" "build/restride-$version-image-notices.txt"
      - uses: actions/upload-artifact@v4
        with:
          name: image
          path: build/restride-*-image*
          if-no-files-found: error

  # The LGPL wants the libraries' sources offered in the same place as the libraries.
  sources:
    needs: [packages, image]
    runs-on: ubuntu-24.04
    container: debian:12
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
          path: build
      - name: Fetch the sources of the libraries in the wheel, the tar file and the image
        run: |
          apt-get update
          tar -xOf build/restride-*-manylinux_*.tar.gz --wildcards '*/THIRD-PARTY-NOTICES' >build/notices
          ./dev library-sources "build/restride-${GITHUB_REF_NAME#v}-library-sources.tar" \
            build/notices build/restride-*-image-notices.txt
      - uses: actions/upload-artifact@v4
        with:
          name: sources
          path: build/restride-*-library-sources.tar
          if-no-files-found: error

  draft:
    needs: [packages, image, sources]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum -- restride* librestride* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes ./*
