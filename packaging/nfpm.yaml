# Sources are relative to the tree that ./build prepares, which also sets the variables.
name: muster
version: ${VERSION}
version_schema: none
arch: ${ARCH}
section: admin
priority: optional
maintainer: ${MAINTAINER}
homepage: https://github.com/muster/muster
license: Apache-2.0
description: |-
  job scheduler that pools Linux hosts
  muster turns Linux hosts into one pool that runs jobs, with no controller or
  database to set up. The nodes elect a leader, which queues jobs and places
  them. Each task is confined to its CPUs and memory by cgroups, and keeps
  running when the agent is restarted or upgraded.

contents:
  - {src: usr/bin/muster, dst: /usr/bin/muster}
  - {src: usr/libexec/muster, dst: /usr/libexec/muster, type: tree}
  - {src: usr/lib/systemd/system/*.service, dst: /usr/lib/systemd/system/}
  - {src: usr/lib/systemd/system/muster-.scope.d, dst: /usr/lib/systemd/system/muster-.scope.d, type: tree}
  - {dst: /etc/muster, type: dir, file_info: {mode: 0755}}
  - {src: etc/muster/agent.yaml, dst: /etc/muster/agent.yaml, type: config|noreplace}
  - {src: usr/share/muster, dst: /usr/share/muster, type: tree}
  - {src: usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: usr/share/bash-completion/completions/muster, dst: /usr/share/bash-completion/completions/muster}
  - {src: usr/share/fish/vendor_completions.d/muster.fish, dst: /usr/share/fish/vendor_completions.d/muster.fish}

  - {packager: deb, src: usr/share/zsh/site-functions/_muster, dst: /usr/share/zsh/vendor-completions/_muster}
  - {packager: deb, src: copyright, dst: /usr/share/doc/muster/copyright}
  - {packager: deb, src: changelog.gz, dst: /usr/share/doc/muster/changelog.gz}
  - {packager: deb, src: deb/lintian-overrides, dst: /usr/share/lintian/overrides/muster, file_info: {mode: 0644}}

  - {packager: rpm, src: usr/share/zsh/site-functions/_muster, dst: /usr/share/zsh/site-functions/_muster}
  - {packager: rpm, dst: /usr/share/licenses/muster, type: dir, file_info: {mode: 0755}}
  - {packager: rpm, src: LICENSE, dst: /usr/share/licenses/muster/LICENSE, type: license}

rpm:
  buildhost: localhost

overrides:
  deb:
    depends: ["libc6 (>= ${GLIBC})", passwd]
    scripts: {postinstall: deb/postinst, preremove: deb/prerm, postremove: deb/postrm}
  rpm:
    depends: ["libc.so.6(GLIBC_${GLIBC})(64bit)", /bin/sh, /usr/sbin/groupadd]
    scripts: {postinstall: rpm/post, preremove: rpm/preun, postremove: rpm/postun}
