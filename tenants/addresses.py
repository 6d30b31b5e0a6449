"""The one rule for which addresses a tenant may make the platform connect to."""

from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from django.core.exceptions import ValidationError

# IPv6 ranges that carry an IPv4 address in their last 32 bits: mapped, compatible and NAT64.
_CARRIERS = [IPv6Network(each) for each in ("::ffff:0:0/96", "::/96", "64:ff9b::/96")]
# Not public, though some releases of Python call them global.
_INTERNAL = [ip_network(each) for each in ("192.0.0.0/24", "fec0::/10")]


def networks(text: str) -> list[IPv4Network | IPv6Network]:
    return [ip_network(each, strict=False) for each in text.replace(",", " ").split()]


def validate_networks(text: str) -> None:
    try:
        networks(text)
    except ValueError as error:
        raise ValidationError(f"{error}.") from None


def permitted(address: str, allowed_networks: str) -> bool:
    """Public addresses are, and those that the platform owner has listed for the tenant."""
    try:
        target = ip_address(address.partition("%")[0])
    except ValueError:
        return False  # such as 127.1, which the system would still connect to
    if isinstance(target, IPv6Address) and not target.is_loopback:
        carried = any(target in carrier for carrier in _CARRIERS)
        target = IPv4Address(int(target) & 0xFFFFFFFF) if carried else target.sixtofour or target
    internal = any(target in network for network in _INTERNAL)
    public = target.is_global and not (target.is_multicast or target.is_reserved or internal)
    return public or any(target in network for network in networks(allowed_networks))
