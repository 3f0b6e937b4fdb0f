"""The Spack recipe. `make dist` fills in the version and checksum, and puts the sources beside it."""

from pathlib import Path

from spack.package import (
    Executable,
    bash_completion_path,
    depends_on,
    fish_completion_path,
    license,
    mkdirp,
    requires,
    run_after,
    version,
    zsh_completion_path,
)
from spack_repo.builtin.build_systems.cargo import CargoPackage


class Rankle(CargoPackage):
    """@DESCRIPTION@."""

    url = Path(__file__).resolve().with_name("rankle-@VERSION@.tar.gz").as_uri()

    license("@LICENSE@")

    version("@VERSION@", sha256="@SHA256@")

    requires("platform=linux")
    requires("target=x86_64:", "target=aarch64:")

    depends_on("c", type="build")
    depends_on("rust@@RUST@:", type="build")

    build_directory = "crates/rankle"
    build_args = ["--locked"]

    @run_after("install")
    def install_help(self) -> None:
        rankle = Executable(self.prefix.bin.rankle)
        mkdirp(self.prefix.share.man.man1)
        rankle("man", self.prefix.share.man.man1)
        for shell, file in {
            "bash": bash_completion_path(self.prefix) / "rankle",
            "zsh": zsh_completion_path(self.prefix) / "_rankle",
            "fish": fish_completion_path(self.prefix) / "rankle.fish",
        }.items():
            mkdirp(str(file.parent))
            rankle("completions", shell, output=str(file))
