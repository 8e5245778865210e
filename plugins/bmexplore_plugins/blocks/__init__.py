"""The block heat bath, which draws strips and other narrow sets of sites exactly."""
