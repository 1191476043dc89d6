<?xml version="1.0" encoding="UTF-8"?>
<!--
Large clouds between processes on one host, with Fast DDS. Its default shared memory segment of 0.5 MB loses
best-effort clouds. For the driver, point FASTRTPS_DEFAULT_PROFILES_FILE at this file, or from Kilted on
FASTDDS_DEFAULT_PROFILES_FILE; the nodes load it by themselves. Each process then takes 64 MiB of /dev/shm. Traffic to
other hosts is unchanged.
-->
<profiles xmlns="http://www.eprosima.com">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <maxMessageSize>8388608</maxMessageSize>
      <segment_size>67108864</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_clouds" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
