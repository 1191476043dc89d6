"""The PARE-Net matcher. It sees both clouds centred and divided by the organ's radius."""
