# on_hosts.sh COMMAND...: runs it beside two test hosts that have an sshd, `a` and `b`, and one that is `down`; `ssh -F config`
# reaches them. It must be the first process of new network, mount and process namespaces, which end with it.
set -eu
PATH=$PATH:/usr/sbin:/sbin
mount -t tmpfs none /run
mkdir /run/sshd
for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
echo "* $(cat host.pub)" >known
ip link add hub type bridge
ip address add 10.0.0.1/24 dev hub
ip link set hub up

number=2
for host in a b; do
    ip netns add $host
    ip link add to-$host type veth peer name own netns $host
    ip link set to-$host master hub up
    ip -n $host address add 10.0.0.$number/24 dev own
    ip -n $host link set own up
    ip netns exec $host unshare --uts sh -c "hostname host-$host; exec \"\$@\"" - "$(command -v sshd)" -f /dev/null -h "$PWD/host" \
        -o "AuthorizedKeysFile $PWD/user.pub" -o 'StrictModes no' -o 'PidFile none' -o "ListenAddress 10.0.0.$number"
    until ip netns exec $host ss -Hlt | grep -q .; do sleep 0.05; done
    printf 'Host %s\nHostName 10.0.0.%s\n' $host $number >>config
    number=$((number + 1))
done
# What goes to b is held to 10 MB/s.
tc qdisc add dev to-b root tbf rate 80mbit burst 32kb latency 20ms
# Nothing answers for this one, not even with a refusal.
ip neighbour add 10.0.0.9 lladdr 02:00:00:00:00:09 dev hub
printf 'Host down\nHostName 10.0.0.9\nHost *\nIdentityFile %s\nUserKnownHostsFile %s\n' "$PWD/user" "$PWD/known" >>config

"$@"
for host in a b; do ip netns exec $host ss -Hltn; done >listening
