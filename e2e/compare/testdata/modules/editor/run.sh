#!/bin/sh
echo "${settings}" >"$${HOME}/settings.json"
%{ for extension in extensions ~}
editor --install ${extension}
%{ endfor ~}
editor --token ${token}
