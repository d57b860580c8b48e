"""Images and volumes, and the folders and manifests that give them their labels."""
