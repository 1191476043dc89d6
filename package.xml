<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>pointtta_ros</name>
  <version>0.1.0</version>
  <description>Point cloud completion and organ registration that adapt to each input, on GPU or CPU.</description>
  <maintainer email="maintainers@example.org">pointtta_ros maintainers</maintainer>
  <license file="LICENSE">Apache-2.0</license>
  <!-- The terms of the weights' training data; the cards beside them give the credits. -->
  <license file="pointtta_ros/weights/completion.md">CC-BY-3.0</license>
  <license file="pointtta_ros/weights/completion.md">CC-BY-4.0</license>
  <license file="pointtta_ros/weights/registration.md">CC-BY-SA-4.0</license>

  <exec_depend>ament_index_python</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2bag</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rosbag2_storage_default_plugins</exec_depend>
  <exec_depend>rosbag2_storage_mcap</exec_depend>
  <exec_depend>rviz2</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <!-- What Open3D links to. opengl brings libGL and libEGL. -->
  <exec_depend>libgomp1</exec_depend>
  <exec_depend>libusb-1.0</exec_depend>
  <exec_depend>opengl</exec_depend>

  <!-- torch, numba, open3d and the other libraries in setup.py go into a venv, by pip: see docs/nodes.md. -->
  <exec_depend>python3-matplotlib</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-scipy</exec_depend>
  <exec_depend>python3-transforms3d</exec_depend>
  <exec_depend>python3-venv</exec_depend>
  <exec_depend>python3-yaml</exec_depend>

  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>
  <test_depend>sensor_msgs_py</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
