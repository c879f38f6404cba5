"""The command line. Internal: the public interface is the commands, their JSON, the routes and the settings."""
