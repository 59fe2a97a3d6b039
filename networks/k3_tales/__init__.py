"""The files of k3-tales, a small trained K3. Its model card is README.md."""
