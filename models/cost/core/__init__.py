"""What a build of the core is made of. Each module follows a package of `rtl_gen/core`."""
