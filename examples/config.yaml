# The operator's file. Its place is $TASKCELL_HOME/config.yaml, and every key is optional.
ceiling:
  mode: workspace-write
  user: agent
  provider-tools: false
  deny: ["*.corp.example"]
  services: ["127.0.0.1:5433"] # the only ones that a task's rules may name
  limits: {cpus: 8, memory: 16GiB, tokens: 5000000, egress: 20GiB, time: 2h}

project-hosts: ["*.mirror.example"] # granted to a taskcell.yaml that asks

registries:
  go:
    urls: [https://mirror.example/go/]
    environment:
      GOPROXY: https://mirror.example/go/
  cargo:
    urls: [https://mirror.example/cargo/index/]
    downloads: [https://files.mirror.example/crates/]
    files:
      /.cargo/config.toml: |
        [source.crates-io]
        replace-with = "mirror"
        [source.mirror]
        registry = "sparse+https://mirror.example/cargo/index/"
  maven:
    urls: [https://mirror.example/maven/]
    login: {user: builds, env: MIRROR_PASSWORD} # the host adds it; no guest sees it
    environment:
      MAVEN_ARGS: --settings /etc/maven/mirror.xml
    files:
      /etc/maven/mirror.xml: |
        <settings><mirrors><mirror>
          <id>mirror</id><mirrorOf>*</mirrorOf><url>https://mirror.example/maven/</url>
        </mirror></mirrors></settings>
