"""The platforms that torch is built for."""

import platform
import sys

X86 = "x86_64"
ARM = "aarch64"
MAC = "macos-arm64"
INTEL_MAC = "macos-x86_64"
PLATFORMS = (X86, ARM, MAC, INTEL_MAC)


def platform_of(system: str, processor: str) -> str:
    """Return the platform for names such as `linux` and `arm64`. Any other counts as x86-64."""
    is_arm = processor.lower() in ("aarch64", "arm64")
    if system.lower().startswith(("darwin", "macos")):
        return MAC if is_arm else INTEL_MAC
    return ARM if is_arm else X86


def this_platform() -> str:
    return platform_of(sys.platform, platform.machine())


def in_container(name: str) -> str:
    """Return the platform of the containers that a machine runs. They are always Linux."""
    return {MAC: ARM, INTEL_MAC: X86}.get(name, name)
